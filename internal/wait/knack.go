package wait

// A Knack learns whether the first spins of a wait pay. They do not where every answer takes longer, and then they
// only keep other goroutines from the processor. The zero Knack spins.
type Knack struct{ skips, skipsLeft int }

// Spins reports whether this wait should begin by spinning.
func (k *Knack) Spins() bool { return k.skipsLeft == 0 }

// Paid says that spinning has, outside any spell.
func (k *Knack) Paid() { k.skips = 0 }

// Learn notes how a spell has gone in which something came.
func (k *Knack) Learn(s *Spell) {
	if s.start != 0 {
		k.Failed()
	} else if s.spins > 0 {
		k.Paid()
	}
}

// Failed says that a wait has outlasted its first spins.
func (k *Knack) Failed() {
	if k.skipsLeft > 0 {
		k.skipsLeft--
		return
	}
	k.skipsLeft, k.skips = k.skips, min(2*k.skips+1, maxSkips)
}
