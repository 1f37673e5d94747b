package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
)

// A request is a call at the host. One that cannot be answered yet is parked, and tried again from its arguments
// after each change that can have helped it.
type request struct {
	session  *session
	tag      uint64
	local    *call // where the reply goes, if the client is local
	handle   *handle
	id       uint64 // of the handle
	run      func(*request) error
	args     decoder // in the receiver's buffer until it is parked
	short    [16]byte
	reply    encoder // Weft or the client has it until the tag comes again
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
	needs  Rights
}

var operations = [...]operation{
	opCreate:     {run: (*request).create},
	opAttach:     {run: (*request).attach},
	opDetach:     {run: (*request).detach},
	opList:       {run: (*request).list},
	opKey:        {run: (*request).key},
	opRelease:    {run: (*request).release},
	opStatus:     {(*request).status, true, 0},
	opDestroy:    {(*request).destroy, true, CanManage},
	opCloseWrite: {(*request).closeWrite, true, CanManage},
	opBind:       {(*request).bind, true, CanManage},
	opUnbind:     {(*request).unbind, true, CanManage},
	opTake:       {(*request).take, true, CanPut},
	opPut:        {(*request).put, true, CanPut},
	opAwaitRoom:  {(*request).awaitRoom, true, CanPut},
	opGet:        {(*request).get, true, CanGet},
	opPeek:       {(*request).peek, true, CanGet},
	opAwaitItem:  {(*request).awaitItem, true, CanGet},
}

// serve handles one message of a client, and all that follows from it.
func (h *Host) serve(s *session, tag uint64, message []byte, local *call) {
	var start uint64
	if len(message) >= requestStart {
		start = binary.LittleEndian.Uint64(message)
	}
	switch r, code := s.request(tag), op(start); {
	case r == nil || code == 0 || r.line != nil && code != opCancel:
		s.expel()
	case code != opCancel:
		r.local, r.id, r.args.data, r.args.at, r.count, r.consumed = local, start>>8, message, requestStart, 0, 0
		r.reply = r.reply[:replyStart]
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
	r.args = decoder{data: append(r.short[:0], r.args.data[r.args.at:]...)}
}

func (r *request) prepare(code op) (err error) {
	if int(code) >= len(operations) || operations[code].run == nil {
		return because(errors.ErrUnsupported, fmt.Sprintf("the host is too old for operation %d", code))
	}
	if r.session.host.closed && code != opRelease {
		return ErrHostLost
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
		code, text := encodeOutcome(err)
		outcome, r.reply = outcome|uint64(code), append(r.reply[:replyStart], text...)
	}
	if binary.LittleEndian.PutUint64(r.reply, outcome); r.local != nil {
		r.session.host.desk.answerLocal(r.local, r.reply)
	} else {
		r.session.send(r.tag, r.reply)
	}
	r.handle, r.queue, r.local, r.args.data = nil, nil, nil, nil
	if r.tag > keptReplies && cap(r.reply) > shortReply {
		r.reply = make(encoder, replyStart)
	}
}

// At both ends, only a few calls keep the memory of a long message, or one burst would cost 128 MiB for good.
const (
	keptReplies = 64
	shortReply  = 256
)
