package stream

// HurryTrim has the timer that gives back memory go off now, if it runs. It reports whether it does.
func HurryTrim(c *Conn) (running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trimming && c.owned.trimTimer.stop() {
		c.owned.trimTimer.start(0, c, (*Conn).trim)
	}
	return c.trimming
}
