package conn

import "context"

// A NIC cannot take back a move. Whatever has to wait for that, such as a cancel, is put off to a later turn: waiting under the lock
// would hold up the goroutine that polls for every connection.

// Moving reports whether AfterMoves would put its call off.
func (c *Conn) Moving() bool { return c.NIC != nil && (c.afterMoves != nil || c.NIC.Moving()) }

// AfterMoves calls f when no move is in progress, which may be at once. None begins meanwhile. If the connection ends first, f is
// not called.
func (c *Conn) AfterMoves(f func()) {
	if !c.Moving() {
		f()
		return
	}
	c.afterMoves = append(c.afterMoves, f)
	c.NIC.PauseMoves()
}

func (c *Conn) runAfterMoves() {
	if c.NIC.Moving() {
		return
	}
	calls := c.afterMoves
	c.afterMoves, c.backlog = nil, true
	for _, f := range calls {
		f()
	}
	c.Changed()
}

// AwaitMoves waits until the calls that AfterMoves has put off are made, and unlocks the connection meanwhile.
func (c *Conn) AwaitMoves() {
	if c.afterMoves == nil {
		return
	}
	done := false
	c.AfterMoves(func() { done = true })
	for !done && c.phase != ended {
		_ = c.awaitChange(context.Background()) // only the context could fail it
	}
}

// releaseNIC reports whether the program's memory is safe from any NIC. If not, a later turn will find it so.
func (c *Conn) releaseNIC() (done bool) {
	return c.NIC == nil || c.NIC.EndKeys() && c.afterMoves == nil
}

// failNIC ends the connection once its NIC is destroyed, which takes milliseconds.
func (c *Conn) failNIC(err error) {
	c.broken = true
	destroyed := c.NIC.Fail(err)
	go func() {
		<-destroyed
		c.Lock()
		defer c.Unlock()
		c.end(err)
	}()
}
