package notify

import "github.com/weft/weft/internal/list"

// posted is the operations in progress that report to one queue or counter. Most programs seldom cancel, so they are indexed by
// their IDs only from a Cancel until none is left.
type posted[P any] struct {
	all  list.List[listing[P]]
	byID *list.Table[Op[P]]
}

// A listing is an operation's place in one of those.
type listing[P any] struct {
	link list.Link[listing[P]]
	node list.Node[Op[P]]
}

func (l *listing[P]) init(o *Op[P]) { l.link.Value, l.node.Value = l, o }

func (p *posted[P]) add(l *listing[P]) {
	p.all.Push(&l.link)
	if p.byID != nil {
		p.index(l)
	}
}

func (p *posted[P]) index(l *listing[P]) { p.byID.Push(l.node.Value.target.ID, &l.node) }

func (p *posted[P]) remove(l *listing[P]) {
	p.all.Remove(&l.link)
	if p.byID == nil {
		return
	}
	p.byID.Remove(&l.node)
	if p.all.Empty() {
		p.byID = nil
	}
}

// posts returns all of them.
func (p *posted[P]) posts() (posts []post[P]) {
	for l := range p.all.All() {
		posts = append(posts, post[P]{l.node.Value, l.node.Value.serial})
	}
	return posts
}

// postsTo returns those of a scope that have this very target.
func (p *posted[P]) postsTo(t *Target[P], s *Scope) (posts []post[P]) {
	if p.all.Empty() {
		return nil
	}
	if p.byID == nil {
		p.byID = new(list.Table[Op[P]])
		for l := range p.all.All() {
			p.index(l)
		}
	}
	for o := range p.byID.Queue(t.ID) {
		if o.target == *t && o.owner.Scope == s {
			posts = append(posts, post[P]{o, o.serial})
		}
	}
	return posts
}
