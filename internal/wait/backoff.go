package wait

// A Backoff skips something ever more often while it keeps failing. The zero Backoff skips nothing.
type Backoff struct{ skips, skipsLeft Hint[int] }

// Skipping reports whether the next time is skipped.
func (b *Backoff) Skipping() bool { return b.skipsLeft.Load() > 0 }

// Due counts one time, and reports whether it is not skipped.
func (b *Backoff) Due() bool {
	if !b.Skipping() {
		return true
	}
	b.skipsLeft.Add(-1)
	return false
}

// Succeeded ends the skipping.
func (b *Backoff) Succeeded() {
	if b.skips.Load() != 0 {
		b.skips.Store(0)
		b.skipsLeft.Store(0)
	}
}

// Failed skips twice as many times as after the last failure, up to maxSkips.
func (b *Backoff) Failed(maxSkips int) {
	skips := b.skips.Load()
	b.skipsLeft.Store(skips)
	b.skips.Store(min(2*skips+1, maxSkips))
}
