package ibsim

import "fmt"

// Rails returns a rail-optimized fabric. Each unit has a leaf for each rail, leaf0-0 and on, with two cables to each of spine0
// to spine3. Its hosts, gpu001 and on, have the adapters mlx5_0 and on. The last ports of every switch are free.
func Rails(units, rails, hostsInUnit int) *Plan {
	const spines, uplinks, spare, rate = 4, 8, 8, "4xHDR"
	p := new(Plan)
	for spine := range spines {
		p.Add("Switch", fmt.Sprint("spine", spine), 2*units*rails+spare)
	}
	for i := range units * rails {
		unit, rail := i/rails, i%rails
		leaf := p.Add("Switch", fmt.Sprintf("leaf%d-%d", unit, rail), hostsInUnit+uplinks+spare)
		for host := range hostsInUnit {
			p.Cable(p.Add("Hca", fmt.Sprintf("gpu%03d mlx5_%d", unit*hostsInUnit+host+1, rail), 1), 1, leaf, host+1, rate)
			p.Hosts++
		}
		for up := range uplinks {
			p.Cable(leaf, hostsInUnit+1+up, fmt.Sprint("spine", up/2), 2*i+up%2+1, rate)
		}
	}
	return p
}
