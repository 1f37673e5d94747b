package weft

import (
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// DomainInfo says what a domain can do on this machine.
type DomainInfo struct {
	_ struct{}

	Protocol   int             // the version of the wire protocol
	Transports []TransportInfo // the fastest first
	Limits     Limits
}

// TransportInfo says whether one transport works.
type TransportInfo struct {
	_ struct{}

	Name string
	Err  error // why it does not; nil if it does
	// Route says, for RDMA, which port a connection to a machine like this one would try first, and why.
	Route string
}

// Limits are the bounds that a program may run into. A limit that is unknown on this system is 0.
type Limits struct {
	_ struct{}

	// Descriptors and Mappings are how many this process may have. A peer takes one of each, or over TCP
	// only a descriptor.
	Descriptors, Mappings uint64
	// ShmName and ShmPath are the longest name and path in an shm address, in bytes.
	ShmName, ShmPath int
	// CQDepth is the greatest depth of a [CQ].
	CQDepth int
	// Budget, PeerBudget and MaxPending are the defaults of [EndpointConfig].
	Budget, PeerBudget, MaxPending int
}

// Info tries each transport and reads the limits.
func (d *Domain) Info() DomainInfo {
	info := DomainInfo{Protocol: wire.Version, Limits: Limits{
		Descriptors: sys.MaxDescriptors(), Mappings: sys.MaxMappings(),
		ShmName: connect.MaxName, ShmPath: connect.MaxPath, CQDepth: maxCQDepth,
		Budget: defaultBudget, PeerBudget: defaultPeerBudget, MaxPending: defaultMaxPending,
	}}
	for _, name := range connect.Transports {
		t := TransportInfo{Name: name}
		if name == "rdma" {
			t.Route, t.Err = d.cfg.ProbeRDMA()
		} else {
			t.Err = d.cfg.Probe(name)
		}
		info.Transports = append(info.Transports, t)
	}
	return info
}
