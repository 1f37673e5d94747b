package admin

// What a ClassPortInfo says that the administrator can do.
const (
	canMulticast         = 1 << 9
	canMatchCapabilities = 1 << 13

	// in the second mask
	hasWholePortInfo      = 1 << 6
	hasExtendedSpeeds     = 1 << 7
	canMatchCapabilities2 = 1 << 10
	hasSendOnlyFull       = 1 << 12
	hasWidth2x            = 1 << 13
	hasHDR                = 1 << 15
	hasNDR                = 1 << 17
	hasExtendedSpeeds2    = 1 << 19
	hasXDR                = 1 << 20
)

// capabilities returns the ClassPortInfo.
func capabilities() []byte {
	const (
		speeds       = hasExtendedSpeeds | hasWidth2x | hasHDR | hasNDR | hasExtendedSpeeds2 | hasXDR
		second       = hasWholePortInfo | canMatchCapabilities2 | hasSendOnlyFull | speeds
		responseTime = 18 // 4.096 µs times 2 to this power: about a second
		queuePair    = 1
		queueKey     = 0x80010000
	)
	b := make([]byte, 72)
	b[0], b[1] = 1, version
	be.PutUint16(b[2:], canMulticast|canMatchCapabilities)
	be.PutUint32(b[4:], second<<5|responseTime)
	be.PutUint32(b[32:], queuePair)
	be.PutUint32(b[36:], queueKey)
	return b
}
