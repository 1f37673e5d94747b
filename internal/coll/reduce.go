package coll

import "github.com/weft/weft/internal/reduce"

// reduce is Reduce and AllReduce. A rank that gets no result gives no dst.
func (c *Comm) reduce(call *Call) error {
	var dst []byte
	if call.Kind == AllReduce || c.rank == call.Root {
		dst = call.Dst
	}
	src, f := c.apart(dst, call.Src, sameStart(dst, call.Src)), call.combiner()
	switch {
	case c.oneHost():
		return c.node.Reduce(dst, src, f)
	case len(src) <= c.Short:
		return c.agreeAndReduce(dst, src, 0, f)
	}
	// A long vector takes several passes, so that what one phase writes is still in the cache when the next sends it.
	err := c.agree()
	for pass := int64(len(c.Hosts)) * int64(c.Share); len(src) > 0 && err == nil; {
		n := int(min(pass, int64(len(src))))
		part := dst[:min(n, len(dst))]
		if call.Kind == AllReduce {
			err = c.allReducePass(part, src[:n], f)
		} else {
			err = c.reducePass(call.Root, part, src[:n], f)
		}
		dst, src = dst[len(part):], src[n:]
	}
	return err
}

func (c *Comm) allReducePass(dst, src []byte, f reduce.Func) error {
	leaders := c.leaders(0)
	work := shares(dst, leaders.size)
	if err := c.reduceScatterAmong(leaders, work, src, f); err != nil {
		return err
	}
	if c.leads() {
		leaders.allGather(work, false)
	}
	return c.fromLeader(dst, len(dst))
}

func (c *Comm) reducePass(root int, dst, src []byte, f reduce.Func) error {
	if c.leads() && dst == nil {
		dst = c.whole.get(len(src))
	}
	leaders := c.leaders(c.HostOf[root])
	work := shares(dst, leaders.size)
	if err := c.reduceScatterAmong(leaders, work, src, f); err != nil {
		return err
	}
	if c.leads() {
		leaders.up(leaders.subtree(work))
	}
	if leaders.me != 0 || c.local[root] == 0 {
		return c.flush()
	}
	return c.fromLeader(dst, len(src))
}

func (c *Comm) reduceScatter(call *Call) error {
	dst, f := call.Dst, call.combiner()
	src := even(call.Src, len(dst))
	src.all = c.apart(dst, src.all, sameStart(dst, src.all) || sameStart(dst, src.block(c.rank)))
	switch {
	case c.oneHost():
		return c.node.ReduceScatter(dst, src.block, f)
	case len(src.all) <= c.Short:
		return c.agreeAndReduce(dst, src.all, src.offset(c.rank), f)
	}
	if err := c.agree(); err != nil {
		return err
	}
	ordered := c.hostByHost(src)
	if !c.inBlocks {
		for rank := range c.Size() {
			copy(ordered.block(c.position(rank)), src.block(rank))
		}
	}
	var work blocks
	if c.leads() {
		work = ordered.in(c.whole.get(len(src.all)))
	}
	if err := c.reduceScatterAmong(c.leaders(0), c.byHost(work), ordered.all, f); err != nil {
		return err
	}
	first := c.first[c.HostOf[c.rank]]
	return c.node.Scatter(0, dst, func(local int) []byte { return work.block(first + local) })
}

// reduceScatterAmong reduces a long vector within each host, and then among the leaders. Only they need work.
func (c *Comm) reduceScatterAmong(leaders leaderSet, work blocks, src []byte, f reduce.Func) error {
	if !c.leads() {
		return c.node.Reduce(nil, src, f)
	}
	if c.node.Size() > 1 {
		if err := c.node.Reduce(work.all, src, f); err != nil {
			return err
		}
		src = work.all
	}
	leaders.reduceScatter(work, work.in(src), f)
	return c.flush()
}

// fromLeader passes what the leader has from the other hosts to the ranks of this one whose buf is not nil.
func (c *Comm) fromLeader(buf []byte, length int) error {
	if err := c.flush(); err != nil {
		return err
	}
	return c.node.Broadcast(0, buf, length)
}
