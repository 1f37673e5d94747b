package weftgrpc

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/weft/weft/rpc"
)

// A frame is an rpc.Message that is being sent, in pooled memory.
type frame struct {
	rpc.Message
	flags  flags // that describe the body
	length int   // of the body before compression
}

var freeFrames = sync.Pool{New: func() any { return new(frame) }}

// maxPooled keeps a rare long message from holding its memory in the pool.
const maxPooled = 8 << 20

func newFrame() *frame { return freeFrames.Get().(*frame) }

func (f *frame) free() {
	if f.capacity() <= maxPooled {
		f.Header, f.Body, f.flags, f.length = f.Header[:0], f.Body[:0], 0, 0
		freeFrames.Put(f)
	}
}

func (f *frame) size() int { return len(f.Header) + len(f.Body) }

func (f *frame) capacity() int { return cap(f.Header) + cap(f.Body) }

// trim returns the sealed frame, or a copy in its place if most of its memory is unused.
func (f *frame) trim() *frame {
	const slack = 64 // an allocation is rounded up
	if f.capacity() <= 2*f.size()+slack {
		return f
	}
	defer f.free()
	return &frame{Message: rpc.Message{Header: slices.Concat(f.Header), Body: slices.Concat(f.Body)}}
}

// seal makes e the frame's envelope, with the flags of the body added.
func (f *frame) seal(e envelope) *frame {
	e.flags |= f.flags
	f.Header = e.append(f.Header[:0])
	return f
}

// isRefused reports whether err says that package rpc finds the frame's body too long. The sender then sends oversize.
func (f *frame) isRefused(err error) bool {
	return err != nil && len(f.Body) > 0 && errors.Is(err, rpc.ErrTooLarge)
}

// oversize returns the sealed frame with the length of its body in place of the body.
func (f *frame) oversize() rpc.Message {
	return rpc.Message{Header: markOversize(bytes.Clone(f.Header), len(f.Body))}
}
