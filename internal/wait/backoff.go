package wait

// A backoff skips something ever more often while it keeps failing.
type backoff struct{ skips, skipsLeft int }

// skipping reports whether the next time is skipped.
func (b *backoff) skipping() bool { return b.skipsLeft != 0 }

// skip counts one time.
func (b *backoff) skip() { b.skipsLeft = max(b.skipsLeft-1, 0) }

// due counts one time, and reports whether it is not skipped.
func (b *backoff) due() bool {
	skipping := b.skipping()
	b.skip()
	return !skipping
}

func (b *backoff) paid() { b.skips = 0 }

func (b *backoff) failed(mostSkips int) { b.skipsLeft, b.skips = b.skips, min(2*b.skips+1, mostSkips) }
