package perf

import (
	"encoding/binary"
	"fmt"
)

// maxBufferBytes bounds the buffers of an end that has one for each message in flight.
const maxBufferBytes = 128 << 20

// payloads is the buffers of one end of a trial, for one direction. Unchecked, every message uses the same
// one, as in ucx_perftest. Checked, each message in flight has its own, and bytes unlike its neighbours'.
type payloads struct {
	check        bool
	size, window int
	bufs         [][]byte
}

func newPayloads(t Trial) *payloads {
	switch {
	case !t.Check || t.Test == Latency || t.Test.Remote():
		return newBuffers(t, 1)
	case t.Test == Callers: // a reply can arrive before the Write of its request has returned
		return newBuffers(t, 2)
	}
	p := newBuffers(t, buffersThatFit(Window, t.Size))
	p.window = len(p.bufs)
	return p
}

// buffersThatFit returns wanted, or fewer if they would take more than maxBufferBytes.
func buffersThatFit(wanted int, size Size) int {
	return int(max(1, min(Size(wanted), maxBufferBytes/max(size, 1))))
}

func newBuffers(t Trial, count int) *payloads {
	p := &payloads{check: t.Check, size: int(t.Size), window: Window, bufs: make([][]byte, count)}
	for i := range p.bufs {
		p.bufs[i] = make([]byte, t.Size)
		fill(p.bufs[i], -1) // untouched pages would all be the one zero page
	}
	return p
}

// buffer returns the buffer for message i.
func (p *payloads) buffer(i int) []byte {
	if !p.check {
		return p.bufs[0]
	}
	return p.bufs[i%len(p.bufs)]
}

// message returns message i, ready to send.
func (p *payloads) message(i int) []byte {
	if !p.check {
		return p.bufs[0]
	}
	return fill(p.buffer(i), i)
}

// verify checks message i, of which n bytes have been received.
func (p *payloads) verify(i, n int) error {
	if !p.check && n == p.size {
		return nil
	}
	return p.compare(i, n)
}

// word returns the 8 bytes that message i has at offset, a multiple of 8.
func word(i, offset int) uint64 { return (uint64(i)<<36 + uint64(i+offset+1)) * 0x9e3779b97f4a7c15 }

func fill(buf []byte, i int) []byte {
	whole := len(buf) &^ 7
	for at := 0; at < whole; at += 8 {
		binary.LittleEndian.PutUint64(buf[at:], word(i, at))
	}
	for at := whole; at < len(buf); at++ {
		buf[at] = byte(word(i, whole) >> (at % 8 * 8))
	}
	return buf
}

func (p *payloads) compare(i, n int) error {
	buf := p.buffer(i)
	if n != len(buf) {
		return fmt.Errorf("message %d has %d bytes, not %d", i, n, len(buf))
	}
	at := 0
	for at+8 <= n && binary.LittleEndian.Uint64(buf[at:]) == word(i, at) {
		at += 8
	}
	for ; at < n; at++ {
		if want := byte(word(i, at&^7) >> (at % 8 * 8)); buf[at] != want {
			return fmt.Errorf("byte %d of message %d is %#02x, not %#02x", at, i, buf[at], want)
		}
	}
	return nil
}
