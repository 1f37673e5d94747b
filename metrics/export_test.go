package metrics

// SetMaxList lowers the limit of a snapshot's lists.
func (m *Monitor) SetMaxList(n int) { m.maxList = n }

// Watched returns how many listeners, streams, servers and clients m still reads.
func (m *Monitor) Watched() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.streams.listeners) + len(m.streams.dialled) + len(m.services.watched)
}
