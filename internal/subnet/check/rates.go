package check

import (
	"fmt"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// A Norm is the widths and speeds up to the best that any link of a fabric runs at. One beyond that, which ports support
// and have not enabled, is the fabric's policy and no fault of a link: many switch ports could be joined to 12x.
type Norm struct {
	widths ib.Width
	speeds ib.Speed
}

// NormOf returns that of f.
func NormOf(f *ib.Fabric) (n Norm) {
	for p := range f.Links() {
		n.widths, n.speeds = n.widths|upTo(p.Width), n.speeds|upTo(p.Speed)
	}
	return n
}

func upTo[T ib.Width | ib.Speed](v T) T { return v | (max(v, 1) - 1) }

// Degraded reports whether the link at p runs below the best width or speed that both its ends support, and whether that can
// be told.
func (n Norm) Degraded(p *ib.Port) (degraded, known bool) {
	if !trained(p) {
		return false, false
	}
	width, speed := n.widthOf(p), n.speedOf(p)
	degraded = width.low() || speed.low()
	return degraded, degraded || width.known() && speed.known()
}

// trained reports whether p has a link with a rate. What a port that is down says of its rate means nothing.
func trained(p *ib.Port) bool { return p.Peer != nil && p.State != ib.Down && p.Peer.State != ib.Down }

func (c *checker) rates() {
	var unknown, faster []string
	norm := NormOf(c.fabric)
	for p := range c.fabric.Links() {
		if !trained(p) {
			continue
		}
		width, speed := norm.widthOf(p), norm.speedOf(p)
		low := join(width.shortfall(p), speed.shortfall(p))
		below, above := againstExpected(p, c.asExpected[p])
		switch {
		case low != "" && below != "":
			c.find(DegradedLink, p, "%s runs %s; %s was expected", ends(p), low, render.RateOf(c.asExpected[p]))
		case low != "":
			c.find(DegradedLink, p, "%s runs %s", ends(p), low)
		case below != "":
			c.find(SlowerLink, p, "%s runs %s", ends(p), below)
		case above != "":
			faster = append(faster, ends(p)+" "+above)
		}
		if doubts := join(width.doubt("width"), speed.doubt("speed")); doubts != "" && !c.cablesOnly {
			unknown = append(unknown, ends(p)+": "+doubts)
		}
	}
	c.unchecked(unknown, "cables have an unknown width or speed")
	if faster != nil {
		c.note(FasterLink, "%s faster than expected: %s", count(len(faster), "cable"), list(faster))
	}
}

// againstExpected says in what the cable at p runs below and above the expected one at e, which may be nil.
func againstExpected(p, e *ib.Port) (below, above string) {
	if e == nil {
		return "", ""
	}
	now, want := render.RateOf(p), render.RateOf(e)
	narrower, wider := differs(now.Width, want.Width)
	slower, faster := differs(now.Speed, want.Speed)
	return join(narrower, slower), join(wider, faster)
}

func differs[T ib.Width | ib.Speed](now, want T) (below, above string) {
	if now == 0 || want == 0 || now == want {
		return "", ""
	}
	text := fmt.Sprintf("at %v where %v was expected", now, want)
	if now < want {
		return text, ""
	}
	return "", text
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ", and " + b
}

// A trait is the width or the speed of a link. What is unknown is 0.
type trait[T ib.Width | ib.Speed] struct {
	now, best   T
	bestEnabled T    // at both ends
	enabled     [2]T // at the port and at its peer
}

func (n Norm) widthOf(p *ib.Port) trait[ib.Width] {
	q := p.Peer
	return trait[ib.Width]{
		agreed(p.Width, q.Width), (p.SupportedWidths & q.SupportedWidths & expected(n.widths, p.EnabledWidths, q.EnabledWidths)).Widest(),
		(p.EnabledWidths & q.EnabledWidths).Widest(), [2]ib.Width{p.EnabledWidths, q.EnabledWidths},
	}
}

func (n Norm) speedOf(p *ib.Port) trait[ib.Speed] {
	q := p.Peer
	return trait[ib.Speed]{
		agreed(p.Speed, q.Speed), (p.SupportedSpeeds & q.SupportedSpeeds & expected(n.speeds, p.EnabledSpeeds, q.EnabledSpeeds)).Fastest(),
		(p.EnabledSpeeds & q.EnabledSpeeds).Fastest(), [2]ib.Speed{p.EnabledSpeeds, q.EnabledSpeeds},
	}
}

// expected returns what a link may be held to, given what is enabled at its ends, if that is known.
func expected[T ib.Width | ib.Speed](norm, a, b T) T {
	if a == 0 || b == 0 {
		return ^T(0)
	}
	return norm | a&b
}

// agreed takes the greater of what two ends say, since FDR10 passes for QDR at an end that does not tell them apart.
func agreed[T ib.Width | ib.Speed](a, b T) T {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}

func (t trait[T]) known() bool { return t.now != 0 && t.best != 0 }
func (t trait[T]) low() bool   { return t.known() && t.now < t.best }

func (t trait[T]) shortfall(p *ib.Port) string {
	if !t.low() {
		return ""
	}
	text := fmt.Sprintf("at %v where both ends support %v", t.now, t.best)
	var off []string
	for i, end := range [2]*ib.Port{p, p.Peer} {
		if t.enabled[i] != 0 && t.enabled[i]&t.best == 0 {
			off = append(off, render.PortName(end))
		}
	}
	switch {
	case off == nil:
		return text
	case t.now < t.bestEnabled: // enabling the best would not mend it
		return fmt.Sprintf("%s (%v is enabled at both)", text, t.bestEnabled)
	}
	return fmt.Sprintf("%s (not enabled at %s)", text, strings.Join(off, " or "))
}

func (t trait[T]) doubt(noun string) string {
	switch {
	case t.now == 0:
		return "the " + noun + " is unknown"
	case t.best == 0:
		return "the best " + noun + " of both ends is unknown"
	}
	return ""
}
