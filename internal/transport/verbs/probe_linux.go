//go:build amd64 || arm64

package verbs

import (
	"context"
	"fmt"
	"time"
)

// Each end probes with an empty packet, and then with a full one: a network whose MTU is below the ports' drops only those. The
// full one is the first packet with data, and its receiver drops it. The first release knows only the dialler's empty probe.

// A longPacketLost is the failure of a route that carries short packets.
type longPacketLost struct {
	mtu int
	error
}

// nextMTU goes straight to what fits in an ordinary Ethernet frame, since each failure costs a wait.
func (l longPacketLost) nextMTU() int {
	if l.mtu > 1024 {
		return 1024
	}
	return minMTU
}

// minProbeWait is how long a full probe is awaited, beyond some times what the empty one has taken.
const minProbeWait = 200 * time.Millisecond

func (p *pendingLink) probe(ctx context.Context) error {
	start := time.Now()
	if err := p.probeEmpty(ctx); err != nil {
		return err
	}
	if p.mtu > 1024 { // a smaller MTU is likely to work, and needs time too
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, minProbeWait+8*time.Since(start))
		defer cancel()
	}
	if _, _, err := p.Write(make([]byte, packetSize), nil); err != nil {
		return err
	}
	if err := p.awaitProbe(ctx, fmt.Sprintf("a probe with an MTU of %d", p.mtu)); err != nil {
		return longPacketLost{p.mtu, err}
	}
	return nil
}

func (p *pendingLink) probeEmpty(ctx context.Context) error {
	p.mu.Lock()
	p.sendEmpty()
	p.mu.Unlock()
	return p.awaitProbe(ctx, "a probe")
}

func (p *pendingLink) awaitProbe(ctx context.Context, what string) error {
	switch err := p.awaitArrival(ctx); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s %s has had no answer", what, p.ends)
	default:
		return fmt.Errorf("%s %s has failed: %w", what, p.ends, err)
	}
}
