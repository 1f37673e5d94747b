package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/rma/amo"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// A frame is one that a raw peer writes.
type frame struct {
	wire.Header
	payload []byte
}

func request(kind wire.Kind, r wire.Request, b uint64, payload []byte) frame {
	return frame{wire.Header{Kind: kind, A: r.Pack(), B: b}, payload}
}

func attachFrame(slot uint16, r *weft.Region) frame {
	return request(wire.Attach, wire.Request{Slot: slot}, 0, r.Key()[1:])
}

func putFrame(slot uint16, off uint64) frame {
	return request(wire.Put, wire.Request{Slot: slot, Length: 8}, off, Pattern(1, 8))
}

func addFrame(slot uint16, t amo.Type, start, off uint64) frame {
	payload := Pattern(1, wire.AtomicPrefix+8)
	wire.PutAtomicPrefix(payload, start, 8)
	return request(wire.Atomic, wire.Request{Slot: slot, Op: uint8(amo.Sum), Type: uint8(t), Length: 8, Fetch: true}, off, payload)
}

func (r *raw) send(f frame) { r.write(f.Kind, f.A, f.B, f.payload) }

func TestTheTargetChecksEveryRequestItself(t *testing.T) {
	const everything, readOnly, writeOnly, empty = 0, 1, 2, 3
	type refusal struct {
		frame
		fault wire.Fault
	}
	get := func(slot uint16, off uint64) frame {
		return request(wire.Get, wire.Request{Slot: slot, Length: 8}, off, nil)
	}
	refusals := map[weft.Caps][]refusal{
		0: {
			{putFrame(readOnly, 0), wire.NoRight},
			{request(wire.Notice, wire.Request{Slot: readOnly}, 1, nil), wire.NoRight},
			{get(writeOnly, 0), wire.NoRight},
			{addFrame(readOnly, amo.Int64, 0, 0), wire.NoRight},
			{addFrame(writeOnly, amo.Int64, 0, 0), wire.NoRight},
			{putFrame(empty, 0), wire.NoRegion},
			{request(wire.Attach, wire.Request{}, 0, make([]byte, 16)), wire.NoRegion},
			{putFrame(everything, 57), wire.Beyond},
			{putFrame(everything, math.MaxUint64-3), wire.Beyond},
			{get(everything, math.MaxInt64), wire.Beyond},
			{addFrame(everything, amo.Int64, 64, 64), wire.Beyond},
			{addFrame(everything, amo.Int64, 0, 64), wire.Beyond},
			{addFrame(everything, amo.Int64, 8, 0), wire.Beyond},
			{addFrame(everything, amo.Int64, 4, 4), wire.Misaligned},
			{addFrame(everything, 15, 0, 0), wire.Unsupported},
		},
		weft.CapRMA | weft.CapAtomics | weft.CapRemoteRead:  {{putFrame(everything, 0), wire.NoCap}, {addFrame(everything, amo.Int64, 0, 0), wire.NoCap}},
		weft.CapRMA | weft.CapAtomics | weft.CapRemoteWrite: {{get(everything, 0), wire.NoCap}, {addFrame(everything, amo.Int64, 0, 0), wire.NoCap}},
		weft.CapRMA:     {{addFrame(everything, amo.Int64, 0, 0), wire.NoCap}},
		weft.CapAtomics: {{putFrame(everything, 0), wire.NoCap}, {get(everything, 0), wire.NoCap}},
	}
	onEveryTransport(t, func(w *world) {
		for caps, refusals := range refusals {
			s := w.server(nil, &weft.EndpointConfig{Caps: caps})
			arena, peer := Must(s.domain.Alloc(128, 0)), s.raw()
			for slot, access := range []weft.Access{readWrite, weft.RemoteRead, weft.RemoteWrite} {
				peer.send(attachFrame(uint16(slot), Must(arena.Window(0, 64, access))))
				peer.await(wire.Attached)
			}
			for _, r := range refusals {
				peer.send(r.frame)
				Equal(w, "the fault", wire.Fault(peer.await(wire.Fail).A), r.fault)
			}
			w.same("the arena", arena.Bytes(), make([]byte, 128))
			NoError(w, s.peer.Err())
		}
	})
}

func TestMalformedRequestsAndAnswersEndOnlyTheirConnection(t *testing.T) {
	get := request(wire.Get, wire.Request{Length: wire.MaxPayload}, 0, nil)
	offences := [][]frame{
		{request(wire.Attach, wire.Request{}, 0, nil)},
		{request(wire.Put, wire.Request{Length: 7}, 0, make([]byte, 8))},
		{request(wire.Get, wire.Request{Length: math.MaxUint32}, 0, nil)},
		{request(wire.Atomic, wire.Request{Op: uint8(amo.Sum), Length: 8}, 0, make([]byte, 8))},
		slices.Repeat([]frame{get}, 3*wire.MaxUnanswered),
		{{Header: wire.Header{Kind: wire.Ack, A: math.MaxUint64}}},
		{{Header: wire.Header{Kind: wire.Result}}},
	}
	onEveryTransport(t, func(w *world) {
		x := w.expose(layouts[1], large, readWrite)
		for _, frames := range offences {
			peer := x.owner.raw()
			peer.send(attachFrame(0, x.region))
			for _, f := range frames {
				Eventually(w, "the frame is written", func() bool { return peer.tryWrite(f.Header, f.payload) || x.owner.peer.Err() != nil })
			}
			Await(w, x.owner.peer.Done())
			ErrorIs(w, x.owner.peer.Err(), weft.ErrProtocol)
		}
		x.unharmed(make([]byte, large))

		for _, answer := range []frame{
			{wire.Header{Kind: wire.Result}, make([]byte, 9)},
			{wire.Header{Kind: wire.Result}, make([]byte, 7)},
			{Header: wire.Header{Kind: wire.Ack, A: 1}},
			{Header: wire.Header{Kind: wire.Attached}},
			{Header: wire.Header{Kind: wire.Fail}},
			{Header: wire.Header{Kind: wire.Fail, A: 200}},
		} {
			owner, r := x.owner.rawOwner()
			buf := make([]byte, 16)
			getting := Go(func() error { return r.Get(w.ctx, 0, buf[:8]) })
			owner.await(wire.Get)
			owner.send(answer)
			ErrorIs(w, Await(w, getting), weft.ErrProtocol)
		}
	})
}

// rawOwner connects a raw peer, and attaches a large region that it pretends to have.
func (e *end) rawOwner() (owner *raw, r *weft.Remote) {
	owner = e.raw()
	attaching := Go(func() (err error) {
		r, err = e.peer.Attach(e.w.ctx, wire.Secret{}.Key())
		return err
	})
	owner.await(wire.Attach)
	owner.write(wire.Attached, uint64(readWrite)|wire.WithFile, large, nil)
	NoError(e.w, Await(e.w, attaching))
	return owner, r
}

// FuzzRemoteFrames has a peer send any requests and answers. Every operation ends, and nothing changes outside the
// one window that it may write to.
func FuzzRemoteFrames(f *testing.F) {
	f.Add([]byte{2, 0, 3, 0, 3, 0, 0, 0, 1, 1, 3, 3, 0, 0, 0, 0})
	f.Add([]byte{3, 0, 3, 0, 5, 3, 3, 0, 5, 0, 0, 0, 1, 0, 0, 0, 6, 0, 0, 0, 3, 0, 0, 0})
	numbers := []uint64{0, 1, 2, 8, 16, 24, 60, 64, 1 << 16, 1 << 40, math.MaxUint64}
	pick := func(b byte) uint64 { return numbers[int(b)%len(numbers)] }
	f.Fuzz(func(t *testing.T, script []byte) {
		w := newWorld(t, transports[len(script)%len(transports)])
		t.Setenv(wayVariable, w.name)
		s := w.server(nil, nil)
		peer, r := s.rawOwner()
		arena, n := Must(s.domain.Alloc(192, 0)), weft.Notify{Counter: s.domain.NewCounter()}
		peer.send(attachFrame(0, Must(arena.Window(64, 64, readWrite))))
		peer.send(attachFrame(1, Must(arena.Window(0, 192, weft.RemoteRead))))
		for step := range slices.Chunk(script[:min(len(script), 256)&^7], 8) {
			_ = r.PostGet(0, make([]byte, 8), n) // the connection may have ended
			_ = r.PostPut(0, make([]byte, 8), n)
			payload := Pattern(1, int(min(pick(step[4]), 64)))
			if len(payload) >= wire.AtomicPrefix {
				wire.PutAtomicPrefix(payload, pick(step[3]), pick(step[2]))
			}
			kind := wire.Attach + wire.Kind(step[0]%9)
			a := wire.Request{Slot: uint16(step[1] % 3), Length: uint32(pick(step[2])), Op: step[5], Type: step[6], Fetch: step[7]&1 == 1}
			peer.tryWrite(wire.Header{Kind: kind, A: when(kind.IsRequest(), a.Pack(), pick(step[1])), B: pick(step[3])}, payload)
			n.Counter.Count()
		}
		peer.die()
		Await(w, s.peer.Done())
		NoError(w, n.Counter.Drain(w.ctx))
		w.same("the rest of the arena", slices.Concat(arena.Bytes()[:64], arena.Bytes()[128:]), make([]byte, 128))
	})
}
