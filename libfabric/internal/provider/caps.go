//go:build linux

package provider

import (
	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

const (
	messages  = fi.Msg | fi.Tagged
	memory    = fi.RMA | fi.Atomic
	transmits = fi.Send | fi.Read | fi.Write
	targets   = fi.RemoteRead | fi.RemoteWrite
)

// completeCaps fills in what capabilities leave unsaid, by the rule that libfabric and Weft share. Weft has one class for messages.
func completeCaps(caps uint64) uint64 {
	if caps&(messages|memory) == 0 {
		caps |= messages | memory
	}
	if caps&messages != 0 {
		caps |= messages
	}
	for _, directions := range [...]uint64{fi.Send | fi.Recv, fi.Read | fi.Write | targets} {
		if caps&directions == 0 {
			caps |= directions
		}
	}
	return caps
}

// weftCaps translates capabilities, so that Weft checks each operation against both ends.
func weftCaps(caps uint64) (all weft.Caps) {
	for bit, c := range map[uint64]weft.Caps{
		messages: weft.CapMessages, fi.RMA: weft.CapRMA, fi.Atomic: weft.CapAtomics,
		fi.Send: weft.CapSend, fi.Recv: weft.CapRecv, fi.Read: weft.CapRead, fi.Write: weft.CapWrite,
		fi.RemoteRead: weft.CapRemoteRead, fi.RemoteWrite: weft.CapRemoteWrite,
	} {
		if caps&bit != 0 {
			all |= c
		}
	}
	return all
}
