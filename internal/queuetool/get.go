package queuetool

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weft/weft/queue"
)

// A Getter writes items out, and acknowledges each only after that.
type Getter struct {
	Count      int  // 0 for no limit
	NoWait     bool // stop when the queue is empty
	Raw        bool // no "\n" after an item
	JSON       bool
	Reconnects bool   // the client does
	Terminal   bool   // the output is one, so that only text may reach it
	Dir        string // has a file for each item, of which the output then has the path

	numbers map[string]int // the last that each name in Dir was given
}

// Run gets items until the queue is over, and returns their number.
func (g *Getter) Run(ctx context.Context, q *queue.Queue, output io.Writer) (got int, err error) {
	out, items := bufio.NewWriter(output), make([]queue.Item, 64)
	if status, err := q.Status(ctx); err != nil {
		return 0, err
	} else if g.Dir != "" || status.MaxDeliveries > 0 { // a failure would leave a whole batch of files, or use up its deliveries
		items = items[:1]
	}
	for g.Count == 0 || got < g.Count {
		n, err := g.next(ctx, q, items, got)
		if errors.Is(err, io.EOF) || errors.Is(err, queue.ErrEmpty) {
			break
		}
		for i := 0; i < n && err == nil; i++ {
			err = g.write(out, &items[i])
		}
		if err == nil {
			err = out.Flush()
		}
		if err == nil {
			err = g.acknowledge(ctx, items[:n])
		}
		if err != nil {
			return got, err
		}
		got += n
	}
	return got, nil
}

// acknowledge passes over a lost host if the client reconnects. The items are then written a second time.
func (g *Getter) acknowledge(ctx context.Context, items []queue.Item) error {
	err := queue.AckBatch(context.WithoutCancel(ctx), items)
	if g.Reconnects && errors.Is(err, queue.ErrHostLost) {
		return nil
	}
	return err
}

func (g *Getter) next(ctx context.Context, q *queue.Queue, items []queue.Item, got int) (n int, err error) {
	switch {
	case g.NoWait:
		if items[0], err = q.TryGet(ctx); err != nil {
			return 0, err
		}
		return 1, nil
	case g.Count > 0:
		items = items[:min(len(items), g.Count-got)]
	}
	return q.GetBatch(ctx, items)
}

// record is an item in JSON. What is not UTF-8 goes in base 64.
type record struct {
	Header       *string `json:"header,omitempty"`
	HeaderBase64 []byte  `json:"header_base64,omitempty"`
	Data         *string `json:"data,omitempty"`
	DataBase64   []byte  `json:"data_base64,omitempty"`
	File         string  `json:"file,omitempty"`
	Size         int     `json:"size_bytes"`
	Deliveries   int     `json:"deliveries"`
}

func textOrBinary(b []byte) (*string, []byte) {
	if utf8.Valid(b) && !strings.ContainsFunc(string(b), unescapedControl) {
		return new(string(b)), nil
	}
	return nil, b
}

// unescapedControl reports whether JSON would let r through to a terminal as it is.
func unescapedControl(r rune) bool { return r >= ' ' && unicode.IsControl(r) }

// write leaves the errors of out to its Flush.
func (g *Getter) write(out *bufio.Writer, item *queue.Item) (err error) {
	r, line := record{Size: len(item.Data), Deliveries: item.Deliveries}, item.Data
	if g.Dir != "" {
		if r.File, err = g.save(item); err != nil {
			return err
		}
		line = []byte(r.File)
	} else if g.JSON {
		r.Data, r.DataBase64 = textOrBinary(item.Data)
	}
	if g.JSON {
		r.Header, r.HeaderBase64 = textOrBinary(item.Header)
		return json.NewEncoder(out).Encode(r)
	}
	if g.Terminal && !isText(string(line)) {
		line = []byte(strconv.Quote(string(line)))
	}
	if _, _ = out.Write(line); !g.Raw {
		_ = out.WriteByte('\n')
	}
	return nil
}

func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\t' && r != '\n' })
}

// save writes an item to a new file, which is named by its header if that is a harmless name.
func (g *Getter) save(item *queue.Item) (path string, err error) {
	name := string(item.Header)
	if !filepath.IsLocal(name) || name[0] == '.' || strings.ContainsAny(name, "/\\\t\n") || !isText(name) || len(name) > 240 {
		name = "item"
	}
	file, err := g.create(name)
	if err != nil {
		return "", err
	}
	_, err = file.Write(item.Data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// create never replaces a file, but adds a number to the name.
func (g *Getter) create(name string) (*os.File, error) {
	if g.numbers == nil {
		g.numbers = map[string]int{}
	}
	for path := filepath.Join(g.Dir, name); ; path = fmt.Sprintf("%s.%d", filepath.Join(g.Dir, name), g.numbers[name]) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
		g.numbers[name]++
	}
}
