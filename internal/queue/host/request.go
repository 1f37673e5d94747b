package host

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/queue/codec"
)

// A request is a call at the host. One that cannot be answered yet is parked, and tried again from its arguments
// after each change that can have helped it.
type request struct {
	session  *session
	tag      uint64
	local    *Call // where the reply goes, if the client is local
	handle   *handle
	id       uint64 // of the handle
	run      func(*request) error
	args     codec.Decoder // in the receiver's buffer until it is parked
	short    [16]byte
	reply    codec.Encoder // Weft or the client has it until the tag comes again
	count    int
	consumed int // bytes, of the entries that a put has done

	// moving, in the place of all of the above but run, makes it the host's own put of an item of another queue.
	moving *item
	queue  *store

	parking
}

// An operation is how the host serves one op. Run appends its results to the reply, or parks the request.
type operation struct {
	run    func(*request) error
	handle bool
	needs  codec.Rights
}

var operations = [...]operation{
	codec.OpCreate:     {run: (*request).create},
	codec.OpEnsure:     {run: (*request).ensure},
	codec.OpSetName:    {run: (*request).setName},
	codec.OpExtend:     {run: (*request).extend},
	codec.OpAttach:     {run: (*request).attach},
	codec.OpDetach:     {run: (*request).detach},
	codec.OpList:       {run: (*request).list},
	codec.OpKey:        {run: (*request).key},
	codec.OpRelease:    {run: (*request).release},
	codec.OpStatus:     {(*request).status, true, 0},
	codec.OpDestroy:    {(*request).destroy, true, codec.CanManage},
	codec.OpEvict:      {(*request).evict, true, codec.CanManage},
	codec.OpCloseWrite: {(*request).closeWrite, true, codec.CanManage},
	codec.OpBind:       {(*request).bind, true, codec.CanManage},
	codec.OpUnbind:     {(*request).unbind, true, codec.CanManage},
	codec.OpTake:       {(*request).take, true, codec.CanPut},
	codec.OpPut:        {(*request).put, true, codec.CanPut},
	codec.OpAwaitRoom:  {(*request).awaitRoom, true, codec.CanPut},
	codec.OpGet:        {(*request).get, true, codec.CanGet},
	codec.OpPeek:       {(*request).peek, true, codec.CanGet},
	codec.OpAwaitItem:  {(*request).awaitItem, true, codec.CanGet},
}

// serve handles one message of a client, and all that follows from it.
func (h *Host) serve(s *session, tag uint64, message []byte, local *Call) {
	var start uint64
	if len(message) >= codec.RequestStart {
		start = binary.LittleEndian.Uint64(message)
	}
	switch r, code := s.request(tag), codec.Op(start); {
	case r == nil || code == 0 || r.line != nil && code != codec.OpCancel:
		s.expel()
	case code != codec.OpCancel:
		r.local, r.id, r.args.Data, r.args.At, r.count, r.consumed = local, start>>8, message, codec.RequestStart, 0, 0
		r.reply = r.reply[:codec.ReplyStart]
		if err := r.prepare(code); err != nil {
			r.answer(err)
		} else if !r.try() {
			r.keepArguments()
		}
	case r.line != nil:
		r.answer(context.Canceled)
	}
	h.settle()
}

// keepArguments copies those of a parked request. The short ones of a get take no allocation.
func (r *request) keepArguments() {
	r.args = codec.Decoder{Data: append(r.short[:0], r.args.Data[r.args.At:]...)}
}

func (r *request) prepare(code codec.Op) (err error) {
	if int(code) >= len(operations) || operations[code].run == nil {
		return codec.Because(errors.ErrUnsupported, fmt.Sprintf("the host is too old for operation %d", code))
	}
	if r.session.host.closed && code != codec.OpRelease {
		return codec.ErrHostLost
	}
	o := &operations[code]
	if r.run = o.run; o.handle {
		if r.handle, err = r.session.handle(r.id, o.needs); err == nil {
			r.queue = r.handle.queue
		}
	}
	return err
}

// try runs r, and reports whether that has answered it. If not, r is parked.
func (r *request) try() bool {
	err := r.run(r)
	if err == errParked { //nolint:errorlint // it is never wrapped
		return false
	}
	r.answer(err)
	return true
}

// answer ends r.
func (r *request) answer(err error) {
	r.unpark()
	if r.moving != nil {
		r.moving.moved(err == nil)
		return
	}
	outcome := uint64(r.count) << 32
	if err != nil {
		code, text := codec.EncodeOutcome(err)
		outcome, r.reply = outcome|uint64(code), append(r.reply[:codec.ReplyStart], text...)
	}
	if binary.LittleEndian.PutUint64(r.reply, outcome); r.local != nil {
		r.session.host.receiver.answerLocal(r.local, r.reply)
	} else {
		r.session.send(r.tag, r.reply)
	}
	r.handle, r.queue, r.local, r.args.Data = nil, nil, nil, nil
	if r.tag > codec.KeptReplies && cap(r.reply) > codec.ShortReply {
		r.reply = make(codec.Encoder, codec.ReplyStart)
	}
}
