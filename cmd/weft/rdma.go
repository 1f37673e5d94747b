package main

import (
	"fmt"
	"io"
	"net/netip"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/weft/weft/rdma"
)

// rdmaOptions override what the driver would choose.
type rdmaOptions struct{ rdma.Config }

func (o *rdmaOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.Device, "rdma-device", "", "use only the RDMA device of this `name`")
	flags.IntVar(&o.Port, "rdma-port", 0, "use only the RDMA port of this `number`")
	flags.TextVar(&o.GID, "rdma-gid", netip.Addr{}, "use only this `GID`, which for RoCE is an IP address")
	flags.IntVar(&o.MTU, "rdma-mtu", 0, "lower the RDMA MTU to so many `bytes`")
	flags.Uint8Var(&o.ServiceLevel, "rdma-service-level", 0, "the service `level` of RDMA packets")
	flags.Uint8Var(&o.TrafficClass, "rdma-traffic-class", 0, "the traffic `class` of RDMA packets (default: the port's)")
	flags.Uint16Var(&o.Partition, "rdma-partition", 0, "use only the InfiniBand partition with this `P_Key`, such as 0x8001")
	flags.IntVar(&o.MaxCopy, "rdma-max-copy", 0, "copy messages of up to so many `bytes` rather than register them (default: 512 KiB)")
}

// args returns the flags for a second process.
func (o *rdmaOptions) args() []string {
	args := []string{
		"--rdma-port=" + strconv.Itoa(o.Port), "--rdma-mtu=" + strconv.Itoa(o.MTU),
		fmt.Sprint("--rdma-service-level=", o.ServiceLevel), fmt.Sprint("--rdma-traffic-class=", o.TrafficClass),
		fmt.Sprint("--rdma-partition=", o.Partition), fmt.Sprint("--rdma-max-copy=", o.MaxCopy),
	}
	if o.Device != "" {
		args = append(args, "--rdma-device="+o.Device)
	}
	if o.GID.IsValid() {
		args = append(args, "--rdma-gid="+o.GID.String())
	}
	return args
}

// driver returns one that is closed when the command ends.
func (o *rdmaOptions) driver() (*rdma.Driver, error) {
	d, err := rdma.New(&o.Config)
	if err == nil {
		cobra.OnFinalize(func() { _ = d.Close() })
	}
	return d, err
}

type portReport struct {
	Device    string      `json:"device"`
	Port      int         `json:"port"`
	State     string      `json:"state"`
	LinkLayer string      `json:"link_layer"`
	RateMbps  int         `json:"rate_mbps"`
	MTU       int         `json:"mtu_bytes"`
	LID       uint16      `json:"lid,omitempty"`
	GIDs      []gidReport `json:"gids"`
	Error     string      `json:"error,omitempty"`
	Firmware  string      `json:"firmware,omitempty"`
	NUMANode  int         `json:"numa_node"`
}

type gidReport struct {
	Index     int        `json:"index"`
	GID       netip.Addr `json:"gid"`
	Type      string     `json:"type"`
	Interface string     `json:"interface,omitempty"`
}

func reportPorts() []portReport {
	ports, _ := rdma.Ports() // the transport's line tells why there is none
	reports := []portReport{}
	for _, p := range ports {
		r := portReport{p.Device, p.Number, p.State, p.LinkLayer, p.RateMbps, p.MTU, p.LID, []gidReport{}, "", p.Firmware, p.NUMANode}
		for _, g := range p.GIDs {
			r.GIDs = append(r.GIDs, gidReport{g.Index, g.Addr, g.Type, g.Interface})
		}
		if p.Err != nil {
			r.Error = p.Err.Error()
		}
		reports = append(reports, r)
	}
	return reports
}

func (r portReport) print(w io.Writer) {
	_, _ = fmt.Fprintf(w, "  %s port %d: %s, %s, %g Gb/s, MTU %d", r.Device, r.Port, r.State, r.LinkLayer, float64(r.RateMbps)/1000, r.MTU)
	if r.LID != 0 {
		_, _ = fmt.Fprint(w, ", LID ", r.LID)
	}
	if r.NUMANode >= 0 {
		_, _ = fmt.Fprint(w, ", NUMA node ", r.NUMANode)
	}
	if r.Firmware != "" {
		_, _ = fmt.Fprint(w, ", firmware ", r.Firmware)
	}
	_, _ = fmt.Fprintln(w)
	if r.Error != "" {
		_, _ = fmt.Fprintln(w, "    no:", r.Error)
	}
	for _, g := range r.GIDs {
		_, _ = fmt.Fprintf(w, "    GID %d\t%v\t%s\t%s\n", g.Index, g.GID, g.Type, g.Interface)
	}
}
