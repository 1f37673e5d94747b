package render

import (
	"cmp"

	"github.com/weft/weft/ib"
)

// A Rate is the width and the speed of a cable. What is unknown is 0.
type Rate struct {
	Width ib.Width
	Speed ib.Speed
}

// RateOf returns that of the cable at p. One end may not say, and in a file the two may differ: then the lower counts. But
// FDR10 passes for QDR at an end that does not tell them apart.
func RateOf(p *ib.Port) Rate {
	q := p.Peer
	r := Rate{cmp.Or(min(p.Width, q.Width), p.Width, q.Width), cmp.Or(min(p.Speed, q.Speed), p.Speed, q.Speed)}
	if p.Speed|q.Speed == ib.QDR|ib.FDR10 {
		r.Speed = ib.FDR10
	}
	return r
}

// Gbps returns 0 if the width or the speed is unknown.
func (r Rate) Gbps() float64 { return (&ib.Port{Width: r.Width, Speed: r.Speed}).Gbps() }

// String returns "4x HDR" or the like.
func (r Rate) String() string {
	switch {
	case r.Width == 0 && r.Speed == 0:
		return "unknown rate"
	case r.Width == 0:
		return r.Speed.String() + ", unknown width"
	case r.Speed == 0:
		return r.Width.String() + ", unknown speed"
	}
	return r.Width.String() + " " + r.Speed.String()
}
