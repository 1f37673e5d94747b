package coll

func (c *Comm) broadcast(root int, buf []byte) error {
	if c.oneHost() {
		return c.node.Broadcast(root, buf, len(buf))
	}
	if len(buf) <= c.Short {
		if c.rank == root {
			return c.agreeAndAssemble(nil, len(buf), buf, 0)
		}
		return c.agreeAndAssemble(buf, len(buf), nil, 0)
	}
	leaders := c.leaders(c.HostOf[root])
	err := c.agree()
	if err == nil && leaders.me == 0 {
		err = c.node.Broadcast(c.local[root], buf, len(buf))
	}
	if err != nil {
		return err
	}
	if c.leads() {
		leaders.broadcast(buf)
	}
	if leaders.me == 0 {
		return c.flush()
	}
	return c.fromLeader(buf, len(buf))
}

func (c *Comm) allGather(dst blocks, src []byte) error {
	src = c.apart(dst.all, src, sameStart(src, dst.block(c.rank)))
	switch {
	case c.oneHost():
		return c.node.Gather(dst.block, src, dst.longest())
	case len(dst.all) <= c.Short:
		return c.agreeAndAssemble(dst.all, len(dst.all), src, dst.offset(c.rank))
	}
	if err := c.agree(); err != nil {
		return err
	}
	var err error
	if c.leads() {
		err = c.allGatherAsLeader(dst, src)
	} else {
		err = c.node.Gather(nil, src, dst.longest())
	}
	if err != nil {
		return err
	}
	return c.fromLeader(dst.all, len(dst.all))
}

func (c *Comm) allGatherAsLeader(dst blocks, src []byte) error {
	ordered, first := c.hostByHost(dst), c.first[c.HostOf[c.rank]]
	if err := c.node.Gather(func(local int) []byte { return ordered.block(first + local) }, src, dst.longest()); err != nil {
		return err
	}
	c.leaders(0).allGather(c.byHost(ordered), false)
	if !c.inBlocks {
		for rank := range c.Size() {
			copy(dst.block(rank), ordered.block(c.position(rank)))
		}
	}
	return nil
}

// hostByHost returns room for the blocks of all ranks in which those of each host are together. That is b itself if they are already.
func (c *Comm) hostByHost(b blocks) blocks {
	if c.inBlocks {
		return b
	}
	c.reorderedOffsets = append(c.reorderedOffsets[:0], 0)
	for _, ranks := range c.Hosts {
		for _, rank := range ranks {
			c.reorderedOffsets = append(c.reorderedOffsets, c.reorderedOffsets[len(c.reorderedOffsets)-1]+len(b.block(rank)))
		}
	}
	return blocks{all: c.reordered.get(len(b.all)), offsets: c.reorderedOffsets}
}

// byHost divides the result of hostByHost into a block for each host.
func (c *Comm) byHost(ordered blocks) blocks {
	c.hostOffsets = c.hostOffsets[:0]
	for _, first := range c.first {
		c.hostOffsets = append(c.hostOffsets, ordered.offset(first))
	}
	return blocks{all: ordered.all, offsets: c.hostOffsets}
}

// gather has the root receive from each rank directly, unless the blocks are so short that the number of messages matters more
// than their bytes.
func (c *Comm) gather(root int, all, src []byte) error {
	dst := even(all, len(src))
	if !c.oneHost() && len(src) <= c.ShortBlock {
		if c.rank != root {
			dst.all = c.whole.get(c.Size() * len(src))
		}
		return c.allGather(dst, src)
	}
	if c.rank != root {
		return c.gatherTo(root, src)
	}
	src = c.apart(all, src, sameStart(src, dst.block(root)))
	if c.oneHost() {
		return c.node.Gather(dst.block, src, len(src))
	}
	if err := c.agree(); err != nil {
		return err
	}
	copy(dst.block(root), src)
	for i := 1; i < c.Size(); i++ {
		c.recv(c.ahead(i), dst.block(c.ahead(i)))
	}
	return c.flush()
}

func (c *Comm) gatherTo(root int, src []byte) error {
	if c.oneHost() {
		return c.node.Gather(nil, src, len(src))
	}
	if err := c.agree(); err != nil {
		return err
	}
	c.send(root, src)
	return c.flush()
}

// scatter is the reverse of gather.
func (c *Comm) scatter(root int, dst, all []byte) error {
	src := even(all, len(dst))
	if c.rank == root {
		src.all = c.apart(dst, all, sameStart(dst, src.block(root)))
	}
	switch {
	case c.oneHost():
		return c.node.Scatter(root, dst, src.block)
	case len(dst) <= c.ShortBlock:
		return c.scatterByBroadcast(root, dst, src)
	}
	if err := c.agree(); err != nil {
		return err
	}
	if c.rank != root {
		c.recv(root, dst)
		return c.flush()
	}
	for i := 1; i < c.Size(); i++ {
		c.send(c.ahead(i), src.block(c.ahead(i)))
	}
	copy(dst, src.block(root))
	return c.flush()
}

func (c *Comm) scatterByBroadcast(root int, dst []byte, src blocks) error {
	if c.rank != root {
		src.all = c.whole.get(c.Size() * len(dst))
	}
	if err := c.broadcast(root, src.all); err != nil {
		return err
	}
	copy(dst, src.block(c.rank))
	return nil
}

// ahead returns the rank that is i places after this one, round the circle. i is greater than minus the size.
func (c *Comm) ahead(i int) int { return (c.rank + i + c.Size()) % c.Size() }
