// Command pipeline passes video-sized frames through three processes, and none of them copies one.
//
//	camera --frames--> analyser --analysed--> recorder
//
// Run without arguments, it hosts the queues and starts the stages. Kill the analyser while it runs: it is started
// again, and the recorder still gets every frame, once and in order.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/queue"
)

const frameSize = 1920 * 1080 * 3

var frames = flag.Int("frames", 600, "how many frames the camera takes")

func main() {
	flag.Parse()
	ctx := context.Background()
	domain, err := weft.Open(nil)
	if err == nil && flag.NArg() == 0 {
		err = host(ctx, domain)
	} else if err == nil {
		err = stage(ctx, domain, flag.Arg(0), flag.Arg(1))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func host(ctx context.Context, domain *weft.Domain) error {
	h, err := queue.NewHost(domain, nil)
	if err != nil {
		return err
	}
	l, err := h.Listen("shm://")
	if err != nil {
		return err
	}
	client := h.NewClient()
	taken, err := client.Create(ctx, "frames", &queue.Config{MaxItems: 4, PoolBytes: 10 * frameSize})
	if err != nil {
		return err
	}
	if _, err := client.Create(ctx, "analysed", &queue.Config{MaxItems: 4, SharePool: taken}); err != nil {
		return err
	}
	ended := make(chan error, 3)
	for _, name := range []string{"camera", "analyser", "recorder"} {
		go func() { ended <- supervise(name, l.Addr().String()) }()
	}
	for i := 0; i < cap(ended) && err == nil; i++ {
		err = <-ended
	}
	return errors.Join(err, h.Close())
}

// supervise runs a stage, and again if that is the analyser and a signal has ended it.
func supervise(name, addr string) error {
	for {
		cmd := exec.Command(os.Args[0], fmt.Sprint("-frames=", *frames), name, addr)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); name != "analyser" || cmd.ProcessState == nil || cmd.ProcessState.Exited() {
			return err
		}
	}
}

func stage(ctx context.Context, domain *weft.Domain, name, addr string) error {
	client, err := queue.Dial(ctx, domain, addr, nil)
	if err != nil {
		return err
	}
	taken, takenErr := client.Attach(ctx, "frames")
	analysed, analysedErr := client.Attach(ctx, "analysed")
	if err := errors.Join(takenErr, analysedErr); err != nil {
		return err
	}
	switch name {
	case "camera":
		return camera(ctx, taken)
	case "analyser":
		fmt.Println("the analyser is process", os.Getpid())
		return analyser(ctx, taken, analysed)
	}
	return recorder(ctx, analysed)
}

// camera fills each frame where the other stages will read it. The header is its number.
func camera(ctx context.Context, out *queue.Queue) error {
	for n := range uint64(*frames) {
		frame, err := out.NewBuffer(ctx, frameSize)
		if err != nil {
			return err
		}
		pixels := frame.Bytes()
		for filled := binary.PutUvarint(pixels, n); filled < len(pixels); {
			filled += copy(pixels[filled:], pixels[:filled])
		}
		if err := out.Put(ctx, queue.Entry{Header: binary.BigEndian.AppendUint64(nil, n), Buffer: frame}); err != nil {
			return err
		}
	}
	return out.CloseWrite(ctx)
}

// analyser adds a checksum to the header. Forward is one step, so its death neither loses a frame nor repeats one.
func analyser(ctx context.Context, in, out *queue.Queue) error {
	for {
		frame, err := in.Get(ctx)
		if errors.Is(err, io.EOF) {
			return out.CloseWrite(ctx)
		} else if err != nil {
			return err
		}
		header := binary.BigEndian.AppendUint32(frame.Header, crc32.ChecksumIEEE(frame.Data))
		if err := frame.Forward(ctx, out, header); err != nil {
			return err
		}
	}
}

func recorder(ctx context.Context, in *queue.Queue) error {
	start := time.Now()
	for n := uint64(0); ; n++ {
		frame, err := in.Get(ctx)
		if errors.Is(err, io.EOF) {
			fmt.Printf("recorded %d frames, %.0f a second\n", n, float64(n)/time.Since(start).Seconds())
			return nil
		} else if err != nil {
			return err
		}
		if binary.BigEndian.Uint64(frame.Header) != n || binary.BigEndian.Uint32(frame.Header[8:]) != crc32.ChecksumIEEE(frame.Data) {
			return fmt.Errorf("frame %d is missing or damaged", n)
		}
		if err := frame.Ack(ctx); err != nil {
			return err
		}
	}
}
