package exporter

import "github.com/weft/weft/ib"

var (
	sweeps        = counter("sweeps", "Sweeps of the fabric that have ended.")
	sweepFailures = counter("sweep_failures", "Sweeps that ended with an error, with or without a partial fabric.")
	sweepSuccess  = gauge("sweep_success", "1 if the latest sweep ended without an error.")
	sweepAge      = gauge("sweep_age_seconds", "Time since the sweep that is served began.")
	sweepTime     = gauge("sweep_timestamp_seconds", "Unix time at which the sweep that is served began.")
	sweepDuration = gauge("sweep_duration_seconds", "Time that the sweep that is served took.")
	sweepProblems = gauge("sweep_problems", "Things that the sweep that is served could not read.")

	masters     = gauge("master_managers", "Subnet managers that are master. A healthy subnet has 1.")
	managerInfo = gauge("manager_info", "A subnet manager that answered.", "guid", "port", "master", "priority")
	nodeInfo    = gauge("node_info", "What a node is.", "guid", "description", "type", "system_guid", "vendor_id", "device_id")
	portInfo    = gauge("port_info", "The addresses, link and peer of a port.",
		"guid", "port", "description", "port_guid", "lid", "width", "speed", "peer_guid", "peer_port", "peer_description")
	nodeNameInfo = gauge("node_name_info", "The short name of a node, that of its host, and its role.", "guid", "name", "host", "role")
	portNameInfo = gauge("port_name_info", "The names and roles of a port's node and of its peer.",
		"guid", "port", "name", "host", "role", "peer_name", "peer_port", "peer_role")
	saturationInfo = gauge("port_saturation_info", "A counter that has stopped at its greatest value.", "guid", "port", "counter")

	state    = portGauge("state", "1 down, 2 initializing, 3 armed, 4 active, 0 unknown.")
	physical = portGauge("physical_state",
		"1 sleeping, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering, 7 testing, 0 unknown.")
	rate      = portGauge("rate_bytes_per_second", "Nominal rate of the link, such as 25e9 for 4x HDR. Absent if unknown.")
	degraded  = portGauge("degraded", "1 if the link runs below the width or speed that both ends support. Absent if unknown.")
	saturated = portGauge("saturated", "1 if a counter of the port has stopped at its greatest value and needs a reset.")
)

// families has all but the counters of ports.
var families = []*family{
	sweeps, sweepFailures, sweepSuccess, sweepAge, sweepTime, sweepDuration, sweepProblems,
	masters, managerInfo, nodeInfo, portInfo, nodeNameInfo, portNameInfo, saturationInfo, state, physical, rate, degraded, saturated,
}

var counters = [...]*family{
	ib.SymbolErrors:             portCounter("symbol_errors", "SymbolErrorCounter: minor errors on a lane."),
	ib.LinkErrorRecoveries:      portCounter("link_error_recoveries", "LinkErrorRecoveryCounter: times the link was retrained."),
	ib.LinkDowns:                portCounter("link_downs", "LinkDownedCounter: times the link failed to recover and went down."),
	ib.RcvErrors:                portCounter("receive_errors", "PortRcvErrors: packets received with an error."),
	ib.RcvRemotePhysicalErrors:  portCounter("receive_remote_physical_errors", "PortRcvRemotePhysicalErrors: packets marked bad."),
	ib.RcvSwitchRelayErrors:     portCounter("receive_switch_relay_errors", "PortRcvSwitchRelayErrors: packets not forwarded."),
	ib.XmitDiscards:             portCounter("transmit_discards", "PortXmitDiscards: packets dropped while down or congested."),
	ib.XmitConstraintErrors:     portCounter("transmit_constraint_errors", "PortXmitConstraintErrors: packets filtered out."),
	ib.RcvConstraintErrors:      portCounter("receive_constraint_errors", "PortRcvConstraintErrors: packets filtered out."),
	ib.LocalLinkIntegrityErrors: portCounter("local_link_integrity_errors", "LocalLinkIntegrityErrors: bursts of physical errors."),
	ib.ExcessiveBufferOverruns:  portCounter("excessive_buffer_overruns", "ExcessiveBufferOverrunErrors: runs of overruns."),
	ib.VL15Dropped:              portCounter("vl15_dropped", "VL15Dropped: management packets dropped for want of buffers."),
	ib.XmitData:                 portCounter("transmit_bytes", "PortXmitData, in bytes."),
	ib.RcvData:                  portCounter("receive_bytes", "PortRcvData, in bytes."),
	ib.XmitPackets:              portCounter("transmit_packets", "PortXmitPkts: packets sent."),
	ib.RcvPackets:               portCounter("receive_packets", "PortRcvPkts: packets received."),
	ib.XmitWait:                 portCounter("transmit_wait_ticks", "PortXmitWait: device ticks in which data had to wait."),
	ib.UnicastXmitPackets:       portCounter("unicast_transmit_packets", "PortUnicastXmitPkts: unicast packets sent."),
	ib.UnicastRcvPackets:        portCounter("unicast_receive_packets", "PortUnicastRcvPkts: unicast packets received."),
	ib.MulticastXmitPackets:     portCounter("multicast_transmit_packets", "PortMulticastXmitPkts: multicast packets sent."),
	ib.MulticastRcvPackets:      portCounter("multicast_receive_packets", "PortMulticastRcvPkts: multicast packets received."),
}

// These have the same labels, so that all series of a port can share them.
func portGauge(name, help string) *family   { return gauge("port_"+name, help, "guid", "port") }
func portCounter(name, help string) *family { return counter("port_"+name, help, "guid", "port") }
