package manager

import (
	"sync"

	"github.com/weft/weft/ib"
)

// An identity is what the manager says of itself. It is safe from any goroutine.
type identity struct {
	mu   sync.Mutex
	info managerInfo
}

func (id *identity) get() managerInfo {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.info
}

func (id *identity) change(f func(*managerInfo)) {
	id.mu.Lock()
	defer id.mu.Unlock()
	f(&id.info)
}

func (id *identity) become(s state)     { id.change(func(m *managerInfo) { m.state = s }) }
func (id *identity) sitAt(port ib.GUID) { id.change(func(m *managerInfo) { m.guid = port }) }

// stir counts what the manager has done, by which others see that it lives.
func (id *identity) stir(n int) { id.change(func(m *managerInfo) { m.activity += uint32(n) }) }
