package topology

import (
	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// HasPortGUID reports whether n goes by the GUID of a port for want of its own, as an adapter of a ports report does.
func HasPortGUID(n *ib.Node) bool {
	return n.Type != ib.Switch && n.VendorID == 0 && n.SystemGUID == 0 && len(n.Ports) > 0 && n.Ports[0].GUID == n.GUID
}

// UsualNodeGUID returns the GUID of the adapter that has p, if that counts the GUIDs of its ports up from its own.
func UsualNodeGUID(p *ib.Port) ib.GUID { return p.GUID - ib.GUID(p.Number) }

// guidOrigin says what stands for the GUID of n, or "" if that is known.
func guidOrigin(n *ib.Node) string {
	switch {
	case !naming.HasGUID(n):
		return "placeholder"
	case HasPortGUID(n):
		return "port"
	}
	return ""
}
