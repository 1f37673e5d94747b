package queue

import (
	"context"
	"encoding/binary"
)

// A request is a call at the host. One that cannot be answered yet is parked, and tried again from its arguments
// whenever its queue has changed.
type request struct {
	session  *session
	tag      uint64
	local    *call // where the reply goes, if the client is local
	handle   *handle
	id       uint64 // of the handle
	run      func(*request) error
	args     decoder // in the receiver's buffer until it is parked
	short    [16]byte
	sent     []byte // the last reply. The tag comes again only when that has been received
	count    int
	consumed int // bytes, of the entries that a put has done

	// moving, in the place of all of the above but run, makes it the host's own put of an item of another queue.
	moving *item
	queue  *store

	line       *waitLine // on which it is parked
	prev, next *request
}

// An operation is how the host serves one op. Run appends its results to Host.reply, or returns what a wait line does.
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
	args := decoder{data: message}
	code, id := op(args.u8()), args.u64()
	switch r := s.request(tag); {
	case r == nil || args.bad() || r.line != nil && code != opCancel:
		s.expel()
	case code != opCancel:
		r.local, r.id, r.args, r.count, r.consumed = local, id, args, 0, 0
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
		return errMalformed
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
	if r.session != nil {
		h := r.session.host
		h.reply = h.reply[:replyStart]
	}
	err := r.run(r)
	if err == errParked { //nolint:errorlint // it is never wrapped
		return false
	}
	r.answer(err)
	return true
}

// answer ends r. Only a success has results, so a request may fail others while it runs.
func (r *request) answer(err error) {
	if r.line != nil {
		if r.next != nil || r.queue.watchers.len > 0 || r.line == &r.queue.pool.takers {
			r.queue.host.touch(r.queue) // it may have stood in the way
		}
		r.line.remove(r)
	}
	if r.moving != nil {
		r.moving.moved(err == nil)
		return
	}
	reply := r.session.host.reply
	if reply[0] = 0; err != nil {
		code, text := encodeOutcome(err)
		reply = append(append(make(encoder, 0, replyStart+len(text)), code, 0, 0, 0, 0), text...)
	}
	binary.LittleEndian.PutUint32(reply[1:], uint32(r.count))
	if r.local != nil {
		r.session.host.desk.answerLocal(r.local, reply)
	} else {
		r.sent = append(r.sent[:0], reply...)
		r.session.send(r.tag, r.sent)
	}
	r.handle, r.queue, r.local, r.args.data = nil, nil, nil, nil
}
