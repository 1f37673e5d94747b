package notify

import (
	"cmp"
	"context"
	"slices"
)

// A post is one use of an operation. It was seen under the lock of its target, and may have ended since.
type post[P any] struct {
	op     *Op[P]
	serial uint64
}

func (p post[P]) ended() bool { return p.op.serial != p.serial }

// Cancel ends the operations of a scope that were posted to t, and returns how many there were. It holds no lock.
func (t *Target[P]) Cancel(s *Scope) int {
	var posts []post[P]
	t.Relock()
	if t.CQ != nil {
		posts = t.CQ.posted.postsTo(t, s)
	} else if t.Counter != nil {
		posts = t.Counter.posted.postsTo(t, s)
	}
	t.Unlock()
	return abort(posts, context.Canceled)
}

// abort ends posts, and returns how many had not ended by themselves. Those of one owner are aborted together and oldest first,
// so that none of them takes the place, or the message, that another gives up.
func abort[P any](posts []post[P], err error) (n int) {
	var owners []*Owner
	byOwner := map[*Owner][]post[P]{}
	for _, p := range posts {
		if owner := p.op.owner; byOwner[owner] == nil {
			owners = append(owners, owner)
		}
		byOwner[p.op.owner] = append(byOwner[p.op.owner], p)
	}
	var unfinished []post[P]
	for _, owner := range owners {
		own := byOwner[owner]
		slices.SortFunc(own, func(a, b post[P]) int { return cmp.Compare(a.serial, b.serial) })
		owner.Locker.Lock()
		for _, p := range own {
			if !p.ended() {
				p.op.self.Abort(err)
				n++
			}
		}
		unfinished = append(unfinished, slices.DeleteFunc(own, post[P].ended)...)
		owner.Locker.Unlock()
	}
	for _, p := range unfinished {
		p.op.owner.Locker.Lock()
		p.op.awaitAbort(p.ended)
		p.op.owner.Locker.Unlock()
	}
	return n
}
