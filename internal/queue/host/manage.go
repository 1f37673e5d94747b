package host

import (
	"cmp"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

func (r *request) attach() error {
	name := string(r.args.Bytes())
	if err := cmp.Or(codec.CheckName(name), r.session.checkNewHandle(r.id)); err != nil {
		return err
	}
	q := r.session.host.queues[name]
	if q == nil {
		return codec.Because(codec.ErrNotFound, fmt.Sprintf("the host has no queue %q", name))
	}
	rights := q.Tokens.Grant(codec.Digest{})
	for r.args.More() {
		opened := q.Tokens.Grant(r.args.Digest())
		if opened == 0 {
			return codec.Because(weft.ErrDenied, fmt.Sprintf("a token is not one of %q", name))
		}
		rights |= opened
	}
	if rights == 0 {
		return codec.Because(weft.ErrDenied, fmt.Sprintf("%q needs a token", name))
	}
	r.open(q, rights)
	return nil
}

func (r *request) destroy() error {
	r.queue.destroy(codec.ErrDestroyed)
	return nil
}

func (r *request) closeWrite() error {
	r.queue.closeWrite()
	return nil
}
