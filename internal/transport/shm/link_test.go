package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

func TestMain(m *testing.M) {
	Seed()
	m.Run()
}

// frames is what an engine waits for.
const frames = transport.Readable | transport.Answered

// A bell stands in for the kernel, and counts how often its end rang.
type bell struct{ rings, frees int }

func (b *bell) descriptor() int    { return -1 }
func (b *bell) answer()            {}
func (b *bell) sendFile(int) bool  { return false }
func (b *bell) answerForFile() int { return -1 }
func (b *bell) hangup()            {}
func (b *bell) close() error       { return nil }

func (b *bell) ring() bool {
	b.rings++
	return true
}

func (b *bell) freePages(mem []byte) {
	b.frees++
	clear(mem)
}

// pair returns the two ends of a link, with a lane from the first to the second that has come as far as start.
func pair(start cursor) (a, b *Link, file []byte) {
	file = make([]byte, FileSize)
	a, b = newLink(file, 0, true, &bell{}), newLink(file, 0, false, &bell{})
	a.out.at, a.out.trimmedAt, b.in.at = start, start.bulk, start
	b.in.next.Store(start.slot)
	a.out.freed.Store(start.pack())
	a.out.taken.Store(start.pack())
	return a, b, file
}

func rings(l *Link) int { return l.host.(*bell).rings }

func TestLayout(t *testing.T) {
	Equal(t, "a slot", reflect.TypeFor[slot]().Size(), slotSize)
	Equal(t, "the signals", reflect.TypeFor[signals]().Size(), signalBytes)
	Equal(t, "the pages of both rings", (2*laneBytes+4095)/4096, 17)
	Equal(t, "a bulk area is whole pages", bulkBytes%largestPage, 0)
	Equal(t, "the file; another size is another Layout", FileSize, 2359296)
}

// disguise returns a payload whose every word would pass for the stamp of the slot that it lies in, a lap later.
func disguise(at uint64, n int) []byte {
	b := Pattern(at, n)
	for offset := slotSize - headerSize; offset+8 <= min(n, maxInline); offset += slotSize {
		binary.NativeEndian.PutUint64(b[offset:], uint64(newStamp(at+uint64(offset+headerSize)/slotSize+ringSlots, wire.Eager, 0)))
	}
	return b
}

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	lengths := rapid.SampledFrom([]int{0, 8, 39, 40, 41, 104, 105, 300, maxInline, maxInline + 1, 5000, wire.MaxPayload})
	rapid.Check(t, func(t *rapid.T) {
		a, b, _ := pair(cursor{1<<32 - 700, 1<<32 - 1<<19}) // both shared halves are about to wrap
		var sent [][]byte
		var written, read uint64
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				n, inOneCall := lengths.Draw(t, "length"), rapid.Bool().Draw(t, "inOneCall")
				for range rapid.SampledFrom([]int{1, 7, 60, 600}).Draw(t, "count") {
					payload := disguise(a.out.at.slot, n)
					if !write(a, written, payload, inOneCall) {
						if len(sent) == 0 {
							t.Fatal("an empty lane has no room")
						}
						break
					}
					sent, written = append(sent, payload), written+1
				}
			},
			"read": func(t *rapid.T) {
				inOneCall := rapid.Bool().Draw(t, "inOneCall")
				for range min(len(sent), rapid.SampledFrom([]int{1, 7, 600}).Draw(t, "count")) {
					if number, got := take(b, inOneCall); number != read || !bytes.Equal(got, sent[0]) {
						t.Fatalf("frame %d came as frame %d with %d bytes", read, number, len(got))
					}
					sent, read = sent[1:], read+1
				}
			},
			"trim": func(*rapid.T) { trim(a, false) },
			"": func(t *rapid.T) {
				if empty := len(sent) == 0; b.Ready(frames) == empty || a.State().Taken == a.out.at.slot != empty {
					t.Fatalf("with %d frames in the lane, Ready or Taken is wrong", len(sent))
				}
			},
		})
		a.Shutdown(transport.EndFrames) // however full the lane is
		for range sent {
			take(b, false)
		}
		if _, _, err := b.Poll(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last frame: %v", err)
		}
	})
}

func write(l *Link, a uint64, payload []byte, inOneCall bool) bool {
	if inOneCall {
		position, _ := l.Write(wire.Header{Kind: wire.Eager, A: a}, payload)
		_, _ = l.Flush()
		return position != 0
	}
	place, ok := l.Reserve(wire.Header{Kind: wire.Eager, A: a}, len(payload))
	if ok {
		l.out.fill(place, payload)
		l.Commit()
		_, _ = l.Flush()
	}
	return ok
}

var scratch [wire.MaxPayload]byte

func take(l *Link, inOneCall bool) (a uint64, payload []byte) {
	if inOneCall {
		a, _, n := l.Read(wire.Eager, 0, math.MaxUint64, scratch[:])
		return a, scratch[:n]
	}
	h, payload, _ := l.Poll()
	defer l.Release()
	return h.A, bytes.Clone(payload)
}

func TestReadLeavesWhatDoesNotFit(t *testing.T) {
	a, b, _ := pair(cursor{})
	write(a, 0x15, make([]byte, 8), true)
	for _, c := range []struct {
		kind      wire.Kind
		a, ignore uint64
		room, n   int
	}{{wire.Data, 0x15, 0, 8, -1}, {wire.Eager, 0x25, 0x0f, 8, -1}, {wire.Eager, 0x15, 0, 7, -1}, {wire.Eager, 0x1f, 0x0f, 8, 8}} {
		_, _, n := b.Read(c.kind, c.a, c.ignore, scratch[:c.room])
		Equal(t, fmt.Sprintf("%+v", c), n, c.n)
	}
}

func TestAnArmedEndIsRungOnce(t *testing.T) {
	for _, inOneCall := range []bool{true, false} {
		a, b, _ := pair(cursor{})
		write(a, 0, nil, inOneCall)
		Equal(t, "rings for an end that polls", rings(a), 0)
		Equal(t, "Arm with a frame waiting", b.Arm(frames), false)
		take(b, inOneCall)
		for want := 1; want <= 3; want++ {
			Equal(t, "Arm", b.Arm(frames), true)
			write(a, 0, nil, inOneCall)
			write(a, 0, nil, inOneCall)
			Equal(t, "rings", rings(a), want)
			take(b, inOneCall)
			take(b, inOneCall)
		}

		b.Arm(0)
		write(a, 0, nil, inOneCall)
		a.Arm(frames)
		a.Arm(frames)
		Equal(t, "rings after going to sleep on a frame that lies unread", rings(a), 4)
	}
}

func TestABlockedWriterIsRungForRoom(t *testing.T) {
	for _, n := range []int{0, 100, maxInline, wire.MaxPayload} {
		a, b, _ := pair(cursor{})
		for round := range 5 {
			for write(a, 0, scratch[:n], true) {
			}
			Equal(t, "Arm", a.Arm(frames|transport.Writable), true)
			for rings(b) == round {
				Equal(t, "ready before the ring", a.Ready(frames|transport.Writable), false)
				take(b, true)
			}
			Equal(t, "ready after it", a.Ready(frames|transport.Writable), true)
		}
	}
}

func TestTrimFreesOnlyAnEmptyIdleBulkArea(t *testing.T) {
	a, b, _ := pair(cursor{})
	Equal(t, "done, unused", a.Trim(false), true)
	for range bulkSize / wire.MaxPayload {
		write(a, 0, scratch[:], false)
		take(b, false)
	}
	Equal(t, "done, busy", a.Trim(false), false)
	write(a, 0, scratch[:], false)
	Equal(t, "done, with a frame in it", a.Trim(false), false)
	take(b, false)
	Equal(t, "done, idle", a.Trim(false), true)
	Equal(t, "done, still idle", a.Trim(false), true)
	Equal(t, "times freed", a.host.(*bell).frees, 1)
}

// trim does what two idle seconds would.
func trim(l *Link, keepNext bool) (done bool) {
	l.Trim(keepNext)
	return l.Trim(keepNext)
}

// inUse counts the bytes of a bulk area that are not zero.
func inUse(l *lane) int { return bulkBytes - bytes.Count(l.bulk[:], []byte{0}) }

func TestTrimKeepsOnlyWhatIsUnreadOrReserved(t *testing.T) {
	const length = 50_000
	payload := bytes.Repeat([]byte{1}, length)
	for before := range 45 { // so that these lie everywhere, and across the end
		a, b, _ := pair(cursor{})
		for range before {
			write(a, 0, payload, false)
			take(b, false)
		}
		write(a, 0, payload, false)
		write(a, 0, payload, false)
		place, _ := a.Reserve(wire.Header{Kind: wire.Eager}, length)
		copy(place, payload)
		Equal(t, "done", trim(a, true), true)
		Equal(t, "little else is kept", inUse(&a.out.lane) <= 3*length+2*wire.MaxPayload+2*os.Getpagesize(), true)
		a.Commit()
		for range 3 {
			_, got := take(b, false)
			Equal(t, "the payload is whole", bytes.Equal(got, payload), true)
		}
		Equal(t, "done, once read", trim(a, false), true)
		Equal(t, "the bytes kept", inUse(&a.out.lane), 0)
	}
}

func TestALateReaderRingsForTheNextTrim(t *testing.T) {
	for _, readsBeforeNotice := range []bool{true, false} {
		a, b, _ := pair(cursor{})
		write(a, 0, nil, true)
		take(b, false)
		write(a, 0, nil, true)
		write(a, 0, scratch[:1000], true)
		Equal(t, "done", trim(a, false), true)
		Equal(t, "done, again", trim(a, false), true)
		Equal(t, "the writer's rings", rings(a), 1)
		if !readsBeforeNotice {
			b.Notice(transport.Readable)
			Equal(t, "rings before reading", rings(b), 0)
		}
		take(b, true)
		if readsBeforeNotice {
			b.Notice(transport.Readable)
		}
		Equal(t, "rings after reading", rings(b), 1)
		take(b, true)
		b.Notice(transport.Readable)
		Equal(t, "rings for one request", rings(b), 1)
	}
}

func TestTrimGoesOnForAReaderThatCannotRing(t *testing.T) {
	a, b, _ := pair(cursor{})
	b.out.reports.Store(0)
	write(a, 0, scratch[:1000], true)
	Equal(t, "done", trim(a, false), false)
}

func TestTrimFreesWhatAClosedWriterHasLeft(t *testing.T) {
	a, b, _ := pair(cursor{})
	write(a, 0, bytes.Repeat([]byte{1}, 1000), true)
	a.Shutdown(transport.EndFrames)
	a.Shutdown(transport.Leave)
	trim(b, false)
	Equal(t, "the bytes kept while unread", inUse(&b.in.lane), 1000)
	take(b, true)
	_, _, err := b.Poll()
	Equal(t, "the error", err, io.EOF)
	trim(b, false)
	Equal(t, "the bytes kept", inUse(&b.in.lane), 0)
}

func TestStoreChooserFollowsTheFasterWay(t *testing.T) {
	var s storeChooser
	for _, c := range []struct{ plain, uncached float64 }{{1, 2}, {4, 2}, {1, 2}, {5, 5}, {8, 2}} {
		wrong := 0
		for round := range 1000 {
			if round > 2*maxPatience && s.uncached != (c.uncached < c.plain) {
				wrong++
			}
			s.endRound(map[bool]float64{false: c.plain, true: c.uncached}[s.uncached])
		}
		if wrong > 20 {
			t.Errorf("with costs %+v, %d rounds went the slower way", c, wrong)
		}
	}
}

// FuzzRing lets the other end write anything to the signals and the first slots of both lanes.
func FuzzRing(f *testing.F) {
	a, _, file := pair(cursor{})
	for _, n := range []int{0, 100, 600} {
		write(a, 1, scratch[:n], true)
	}
	a.Shutdown(transport.EndFrames)
	f.Add(bytes.Clone(file[:signalBytes+8*slotSize]))
	f.Add(Pattern(1, 2048))
	f.Fuzz(func(t *testing.T, garbage []byte) {
		clear(file[:bulkStart])
		l := newLink(file, 0, false, &bell{})
		copy(file[:laneBytes], garbage)
		copy(file[laneBytes:][:signalBytes], garbage)
		for i := range 2 * ringSlots {
			write(l, 0, scratch[:i%3*300], i%2 == 0)
		}
		l.Trim(false)
		Equal(t, "Taken is within what was written", l.State().Taken <= l.out.at.slot, true)
		for range ringSlots {
			if _, _, n := l.Read(wire.Eager, 1, 0, scratch[:]); n >= 0 {
				continue
			}
			h, payload, err := l.Poll()
			if h.Kind == 0 {
				if err != nil && !errors.Is(err, io.EOF) {
					ErrorIs(t, err, errs.ErrProtocol)
				}
				return
			}
			Equal(t, "the payload is within its limit", len(payload) <= wire.MaxPayload, true)
			l.Release()
		}
	})
}
