package naming

import "github.com/weft/weft/ib"

// FirstPlaceholder begins the GUIDs of nodes that a file gives none. No device has such a GUID, since its group bit is set. So
// a placeholder equals no real GUID, and is still known for one after it has been written in any format.
const FirstPlaceholder ib.GUID = 0xffffff00 << 32

// HasGUID reports whether the GUID of n is real. A node of a cabling plan may have only a name.
func HasGUID(n *ib.Node) bool { return n.GUID>>32 != FirstPlaceholder>>32 }
