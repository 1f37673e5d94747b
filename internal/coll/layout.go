package coll

// A Layout says which ranks share memory.
type Layout struct {
	// Hosts lists the ranks of each host in ascending order. The first is the host's leader, and the leaders ascend too.
	Hosts  [][]int
	HostOf []int

	local    []int // each rank's place on its host
	first    []int // for each host and one more, how many ranks the hosts before it have
	inBlocks bool  // the ranks of each host are consecutive
}

// NewLayout returns the layout of ranks that share memory if they have the same key.
func NewLayout[K comparable](keys []K) *Layout {
	l := &Layout{first: []int{0}, inBlocks: true}
	hosts := map[K]int{}
	for rank, key := range keys {
		host, known := hosts[key]
		if !known {
			host, hosts[key] = len(l.Hosts), len(l.Hosts)
			l.Hosts = append(l.Hosts, nil)
		}
		l.inBlocks = l.inBlocks && host == len(l.Hosts)-1
		l.HostOf, l.local = append(l.HostOf, host), append(l.local, len(l.Hosts[host]))
		l.Hosts[host] = append(l.Hosts[host], rank)
	}
	for host, ranks := range l.Hosts {
		l.first = append(l.first, l.first[host]+len(ranks))
	}
	return l
}

// Size returns the number of ranks.
func (l *Layout) Size() int { return len(l.HostOf) }

// Local returns a rank's place among those of its host.
func (l *Layout) Local(rank int) int { return l.local[rank] }

// position returns a rank's place if the ranks are listed host by host.
func (l *Layout) position(rank int) int { return l.first[l.HostOf[rank]] + l.local[rank] }
