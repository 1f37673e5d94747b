package stream

// HurryTrim has the timer that gives back memory go off now, if it runs. It reports whether it does.
func HurryTrim(c *Conn) (running bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.trimming && c.trimmer.Stop() {
		c.trimmer.Reset(0)
	}
	return c.trimming
}
