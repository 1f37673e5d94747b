package ib

import (
	"fmt"
	"testing"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/testenv"
)

// The simulator has none of these.
func TestTheNewestRatesAndUnknownOnes(t *testing.T) {
	const extended = hasExtendedSpeeds | hasCapabilities2
	for _, c := range []struct {
		capabilities            uint32
		width, speed, ext, ext2 uint8
		want                    string
	}{
		{extended, 2, 4, 8, 0, "4x NDR 400"},
		{extended, 16, 4, 8, 0, "2x NDR 200"},
		{extended, 2, 4, 8, 1, "4x XDR 800"},
		{extended, 1, 4, 0, 1, "1x XDR 200"},
		{hasExtendedSpeeds, 2, 4, 8, 1, "4x NDR 400"},
		{extended, 2, 4, 8, 2, "4x unknown 0"},
		{extended, 2, 4, 8, 3, "4x unknown 0"},
		{extended, 2, 4, 3, 0, "4x unknown 0"},
		{extended, 32, 8, 0, 0, "unknown unknown 0"},
		{0, 1, 2, 8, 2, "1x DDR 5"},
	} {
		info, p := &mad.PortInfo{Capabilities: c.capabilities, Capabilities2: hasExtendedSpeed2, State: 4, ExtendedSpeed2Active: c.ext2}, new(Port)
		info.Width.Active, info.Speed.Active, info.ExtendedSpeed.Active = c.width, c.speed, c.ext
		if p.set(info, info); fmt.Sprint(p.Width, p.Speed, p.Gbps()) != c.want {
			t.Errorf("%+v: got %v %v %v", c, p.Width, p.Speed, p.Gbps())
		}
	}
}

func TestTheSpeedsOfAnXDRSwitchPort(t *testing.T) {
	own := &mad.PortInfo{Capabilities: hasExtendedSpeeds | hasCapabilities2, Capabilities2: hasExtendedSpeed2}
	for _, c := range []struct {
		byte56, byte63 byte
		want           string // active, supported and enabled
	}{
		{0b0_01_01_001, 12, "XDR SDR|HDR|NDR|XDR SDR|HDR|NDR|XDR"},
		{0b1_00_01_001, 8, "NDR SDR|HDR|NDR|XDR SDR|NDR|XDR"},
		{0b0_00_01_000, 8, "NDR SDR|HDR|NDR|XDR SDR|NDR"},
		{0b0_00_10_110, 30, "NDR SDR|HDR|NDR SDR"},
	} {
		data := make([]byte, 192)
		data[32], data[35], data[56], data[62], data[63] = 0x14, 0x11, c.byte56, 0x8c, c.byte63
		info, p := new(mad.PortInfo), new(Port)
		info.Decode(data)
		p.set(info, own)
		if got := fmt.Sprint(p.Speed, p.SupportedSpeeds, p.EnabledSpeeds); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	var parsed Speed
	if err := parsed.UnmarshalText([]byte("NDR|xdr")); err != nil || parsed != NDR|XDR || parsed.Fastest() != XDR {
		t.Errorf("parsing gave %v and %v", parsed, err)
	}
}

func TestWhereUnicastAndMulticastCountsAre(t *testing.T) {
	q, attribute := query{has: mad.PerformanceInfo{XmitWait: true, Extended: true, UnicastMulticast: true}}, make([]byte, 192)
	copy(attribute[40:], testenv.Unhex("0000000000000001 0000000000000002 0000000000000003 0000000000000004"))
	q.extended.Decode(attribute)
	for i, r := range q.readings()[UnicastXmitPackets:] {
		testenv.Equal(t, r.Counter.String(), r.Value, uint64(i+1))
	}
}

func TestWhichCountersAPortHas(t *testing.T) {
	for masks, want := range map[string]string{ // the two capability masks of ClassPortInfo
		"0000 00000000": "16 1 8 PortRcvPkts",
		"1400 00000000": "17 1 80 PortXmitWait", // IsExtendedWidthSupportedNoIETF
		"0400 00000040": "17 10 80 PortXmitWait",
		"0200 00000000": "20 1 80 PortMulticastRcvPkts", // IsExtendedWidthSupported
		"1200 00000040": "21 10 80 PortMulticastRcvPkts",
	} {
		var q query
		q.has.Decode(testenv.Unhex("0101" + masks))
		q.basic.SymbolErrors.Value, q.basic.XmitData.Value, q.extended.SymbolErrors.Value, q.extended.XmitData.Value = 1, 2, 10, 20
		if r := q.readings(); fmt.Sprint(len(r), r[SymbolErrors].Value, r[XmitData].Value, r[len(r)-1].Counter) != want {
			t.Errorf("%s: got %v", masks, r)
		}
	}
}
