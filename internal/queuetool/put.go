// Package queuetool is what `weft queue` does: it moves lines and files in and out of queues, runs commands for their items, and
// exports their figures.
package queuetool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/weft/weft"
	"github.com/weft/weft/queue"
)

// A Putter puts to one queue, and counts what has gone in.
type Putter struct {
	Queue *queue.Queue `json:"-"`
	Items int          `json:"items"`
	Bytes int          `json:"bytes"`
}

// Lines puts each line as an item, without its "\n". It sends what it has whenever the input pauses.
func (p *Putter) Lines(ctx context.Context, input io.Reader) error {
	lines := bufio.NewReaderSize(input, 64<<10)
	var batch []queue.Entry
	for {
		line, readErr := p.readLine(lines)
		if readErr == nil {
			batch = append(batch, queue.Entry{Data: line})
		}
		if waiting, _ := lines.Peek(lines.Buffered()); readErr == nil && bytes.IndexByte(waiting, '\n') >= 0 {
			continue
		}
		err := p.put(ctx, batch)
		if batch = batch[:0]; err == nil && errors.Is(readErr, io.EOF) {
			return nil
		}
		if err = cmp.Or(err, readErr); err != nil {
			return fmt.Errorf("line %d: %w", p.Items+1, err)
		}
	}
}

func (p *Putter) readLine(lines *bufio.Reader) (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = lines.ReadSlice('\n')
		if line = append(line, bytes.TrimSuffix(part, []byte("\n"))...); len(line) > p.Queue.MaxItemSize() {
			return nil, p.tooLong()
		}
	}
	if errors.Is(err, io.EOF) && len(line) > 0 {
		return line, nil
	}
	return line, err
}

func (p *Putter) tooLong() error {
	return fmt.Errorf("%w: %q takes items of up to %d bytes", weft.ErrOutOfRange, p.Queue.Name(), p.Queue.MaxItemSize())
}

func (p *Putter) put(ctx context.Context, entries []queue.Entry) error {
	n, err := p.Queue.PutBatch(ctx, entries)
	for _, e := range entries[:n] {
		p.Items++
		p.Bytes += len(e.Data)
	}
	return err
}

// Whole puts all of the input as one item.
func (p *Putter) Whole(ctx context.Context, header []byte, input io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(input, int64(p.Queue.MaxItemSize())+1))
	if err != nil {
		return err
	} else if len(data) > p.Queue.MaxItemSize() {
		return p.tooLong()
	}
	return p.put(ctx, []queue.Entry{{Header: header, Data: data}})
}

// File puts a file as one item, with its name as the header. A long one is read straight into a buffer of the pool.
func (p *Putter) File(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	name := []byte(filepath.Base(path))
	name = name[:min(len(name), queue.MaxHeader)]
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Size() > queue.InlineSize {
		err = p.inPlace(ctx, name, file, int(min(info.Size(), math.MaxInt)))
	} else if err == nil {
		err = p.Whole(ctx, name, file)
	}
	if err != nil {
		return fmt.Errorf("%q: %w", path, err)
	}
	return nil
}

func (p *Putter) inPlace(ctx context.Context, header []byte, file io.Reader, size int) error {
	b, err := p.Queue.NewBuffer(ctx, size)
	if err != nil {
		return err
	}
	defer func() { _ = b.Release() }() // unless it was put
	if _, err := io.ReadFull(file, b.Bytes()); err != nil {
		return err
	}
	if n, _ := file.Read(make([]byte, 1)); n > 0 {
		return errors.New("it has grown while it was read")
	}
	if err := p.Queue.Put(ctx, queue.Entry{Header: header, Buffer: b}); err != nil {
		return err
	}
	p.Items++
	p.Bytes += size
	return nil
}
