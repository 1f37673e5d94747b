package list

// Spares keeps values for reuse. Unlike a sync.Pool it costs no atomic operation, and loses nothing
// until its owner says so. The zero Spares is empty.
type Spares[T any] struct {
	values []*T
}

// Get returns a kept value, or nil.
func (s *Spares[T]) Get() *T {
	last := len(s.values) - 1
	if last < 0 {
		return nil
	}
	v := s.values[last]
	s.values[last], s.values = nil, s.values[:last]
	return v
}

// Put keeps v.
func (s *Spares[T]) Put(v *T) { s.values = append(s.values, v) }

// Len returns how many are kept.
func (s *Spares[T]) Len() int { return len(s.values) }
