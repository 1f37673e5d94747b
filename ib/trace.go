package ib

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// ErrNoRoute means that a packet would not arrive.
var ErrNoRoute = errors.New("no route")

// Trace reads the switches' tables, and returns the ports by which a packet from one port to a LID leaves each node, in order.
// The port is of a fabric that was discovered with c. If the packet would not arrive, it returns those up to there, and an error
// that wraps [ErrNoRoute]. If the route leads to what discovery could not read, the error wraps [ErrIncomplete] instead.
func Trace(ctx context.Context, c *mad.Client, from *Port, lid uint16) (path []*Port, err error) {
	if !from.discovered {
		return nil, errors.New("ib: a route can be traced only in a fabric that was discovered")
	}
	for at := from; !at.HasLID(lid); {
		out := at
		if at.Node.Type == Switch {
			if out, err = forward(ctx, c, at.Node, lid); err != nil {
				return path, err
			}
		} else if len(path) > 0 {
			return path, fmt.Errorf("%w: it ends at %v, which has LID %d", ErrNoRoute, at, at.LID)
		}
		if slices.Contains(path, out) {
			return path, fmt.Errorf("%w: it comes back to %v", ErrNoRoute, out)
		}
		if err := crossing(out); err != nil {
			return path, err
		}
		path, at = append(path, out), out.Peer
	}
	return path, nil
}

// crossing returns why a packet that leaves by a port is not known to reach the next.
func crossing(out *Port) error {
	inactive := func(p *Port) bool { return p != nil && p.State != 0 && p.State != Active }
	switch {
	case out.State == Down:
		return fmt.Errorf("%w: it leaves by %v, which has no link", ErrNoRoute, out)
	case inactive(out) || inactive(out.Peer):
		return fmt.Errorf("%w: the link of %v is not active", ErrNoRoute, out)
	case out.State == 0 || out.Peer == nil || out.Peer.State == 0:
		return unread(out)
	}
	return nil
}

func unread(p *Port) error {
	return fmt.Errorf("%w: the route is unknown from %v on", ErrIncomplete, p)
}

// forward returns the port by which a switch sends on what is for a LID.
func forward(ctx context.Context, c *mad.Client, n *Node, lid uint16) (*Port, error) {
	var info mad.SwitchInfo
	var block mad.ForwardingBlock
	to, size := mad.ByRoute(n.Ports[0].route), uint16(len(block.Ports))
	err := c.Get(ctx, to, &info, 0)
	if err == nil && lid <= info.LinearTop {
		err = c.Get(ctx, to, &block, uint32(lid/size))
	}
	if err != nil {
		return nil, fmt.Errorf("ib: the table of %v: %w", n.GUID, err)
	}
	out := n.Port(int(block.Ports[lid%size]))
	if lid <= info.LinearTop && out == n.Ports[0] && out.State == 0 { // the LID may be the switch's own
		return nil, unread(out)
	}
	if out == nil || out.Number == 0 {
		return nil, fmt.Errorf("%w: the table of %v has no port for LID %d", ErrNoRoute, n.GUID, lid)
	}
	return out, nil
}
