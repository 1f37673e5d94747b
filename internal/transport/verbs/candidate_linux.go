//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/ibv"
	"github.com/weft/weft/internal/sys"
)

// A candidate is a place as it is told to the other end, little-endian. A list of them begins with the size of each as a u16,
// so that a later version can add fields.
type candidate struct {
	Ethernet, V2 bool
	NeedsGRH     bool
	Near         bool // it is on the NUMA node where the handshake runs
	HasAddress   bool // the GID is this end's address in the handshake
	Port         uint8
	PrefixBits   uint8  // of the GID's subnet; 0 if that is unknown
	Links        uint16 // that this end has on the port
	RateMbps     uint32
	Partitions   [4]uint16 // P_Keys, full memberships first
	GID          [16]byte
	Device       [24]byte
}

// With these limits a list fits in a hello.
const maxCandidates, maxCandidatesOfPort = 48, 4

// shortlist returns the places that the other end is told of.
func shortlist(places []place) (listed []place) {
	ofPort := map[string]int{}
	for _, p := range places {
		ofPort[p.String()]++
		if ofPort[p.String()] <= maxCandidatesOfPort && len(listed) < maxCandidates {
			listed = append(listed, p)
		}
	}
	return listed
}

func (d *Driver) candidates(places []place, local netip.Addr) (all []candidate) {
	node := sys.NUMANode()
	for _, p := range places {
		all = append(all, p.candidate(local, node, d.linksOn(p.Port)))
		all[len(all)-1].NeedsGRH = p.NeedsGRH || d.settings.GID.IsValid()
	}
	return all
}

func (p place) candidate(local netip.Addr, node, links int) candidate {
	c := candidate{
		Ethernet: p.Ethernet, V2: p.gid.V2, Near: p.NUMANode == node, HasAddress: p.rank(local) == hasTheAddress,
		Port: uint8(p.Number), PrefixBits: uint8(p.prefixBits), Links: uint16(min(links, math.MaxUint16)), RateMbps: uint32(p.RateMbps),
		GID: p.gid.Addr.As16(),
	}
	copy(c.Device[:], p.Device)
	for i, partition := range p.partitions() {
		if i < len(c.Partitions) {
			c.Partitions[i] = partition.Key
		}
	}
	return c
}

// partitions returns those of the port, full memberships first. RoCE has only the default one.
func (p place) partitions() []ibv.Partition {
	if len(p.Partitions) == 0 {
		return []ibv.Partition{{Key: math.MaxUint16}}
	}
	return slices.SortedStableFunc(slices.Values(p.Partitions), func(a, b ibv.Partition) int {
		return cmp.Compare(b.Key&ibv.FullMember, a.Key&ibv.FullMember)
	})
}

// partitionIndex returns where the port's table has a partition, or else 0.
func (p place) partitionIndex(key uint16) int {
	for _, partition := range p.partitions() {
		if samePartition(partition.Key, key) {
			return partition.Index
		}
	}
	return 0
}

func (c candidate) addr() netip.Addr { return netip.AddrFrom16(c.GID).Unmap() }

// String quotes the device's name, which may be the other end's word.
func (c candidate) String() string {
	return fmt.Sprintf("%q port %d (GID %v)", unix.ByteSliceToString(c.Device[:]), c.Port, c.addr())
}

func writeCandidates(all []candidate) string {
	return encode(uint16(binary.Size(candidate{}))) + encode(all)
}

func readCandidates(text string) (all []candidate, err error) {
	var size uint16
	if !decode(text, &size) || int(size) < binary.Size(candidate{}) || len(text) == 2 || (len(text)-2)%int(size) != 0 {
		return nil, errs.Protocolf("the other end's list of RDMA ports is malformed")
	}
	for entry := range slices.Chunk([]byte(text[2:]), int(size)) {
		all = append(all, candidate{})
		decode(string(entry), &all[len(all)-1])
	}
	return all, nil
}

// encode and decode are for types of a fixed size.
func encode[T any](v T) string {
	text, _ := binary.Append(nil, binary.LittleEndian, v)
	return string(text)
}

func decode[T any](text string, v *T) (ok bool) {
	_, err := binary.Decode([]byte(text), binary.LittleEndian, v)
	return err == nil
}
