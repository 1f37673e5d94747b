package topology

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// version changes only when an older reader would misread a file. New members need no new version, as readers skip them.
const version = 1

// The objects of the JSON format. The lists of nodes, ports, managers and problems are streamed, and so are not among the fields.
type (
	jsonFabric struct {
		Version int         `json:"version"`
		Time    time.Time   `json:"time,omitzero"`
		Local   *render.Ref `json:"local,omitempty"`
	}
	jsonNode struct {
		GUID           *ib.GUID    `json:"guid"`
		GUIDOrigin     string      `json:"guid_origin,omitempty"` // for other programs: it follows from the rest
		SystemGUID     ib.GUID     `json:"system_guid"`
		Type           ib.NodeType `json:"type"`
		Description    string      `json:"description"`
		DescriptionHex hexBytes    `json:"description_hex,omitempty"`
		VendorID       uint32      `json:"vendor_id"`
		DeviceID       uint16      `json:"device_id"`
		NumPorts       int         `json:"num_ports"`
	}
	jsonPort struct {
		Number          int              `json:"number"`
		GUID            ib.GUID          `json:"guid"`
		LID             uint16           `json:"lid"`
		LMC             uint8            `json:"lmc"`
		State           ib.PortState     `json:"state"`
		Physical        ib.PhysicalState `json:"physical_state"`
		Width           ib.Width         `json:"width"`
		Speed           ib.Speed         `json:"speed"`
		SupportedWidths ib.Width         `json:"supported_widths"`
		EnabledWidths   ib.Width         `json:"enabled_widths"`
		SupportedSpeeds ib.Speed         `json:"supported_speeds"`
		EnabledSpeeds   ib.Speed         `json:"enabled_speeds"`
		Peer            *render.Ref      `json:"peer,omitempty"`
		Counters        jsonCounters     `json:"counters,omitempty"`
		Saturated       []ib.Counter     `json:"saturated,omitempty"`
		PKeys           []pKey           `json:"p_keys,omitzero"`
	}
	jsonManager struct {
		At       *render.Ref `json:"at"`
		Master   bool        `json:"master"`
		Priority uint8       `json:"priority"`
	}
	jsonProblem struct {
		At            *render.Ref `json:"at,omitempty"`
		Error         string      `json:"error"`
		ErrorHex      hexBytes    `json:"error_hex,omitempty"`
		DuplicateGUID bool        `json:"duplicate_guid"`
	}
)

// A jsonTime may have a space in place of the T, which RFC 3339 allows and many programs write.
type jsonTime time.Time

func (t *jsonTime) UnmarshalText(text []byte) error {
	if (*time.Time)(t).UnmarshalText(bytes.Replace(text, []byte(" "), []byte("T"), 1)) != nil {
		return fmt.Errorf("%.40q is not a time with its zone, such as 2026-01-05T10:00:00Z", text)
	}
	return nil
}

// hexBytes is the exact form of a string that is not printable.
type hexBytes string

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(h)), nil }

func (h *hexBytes) UnmarshalText(text []byte) error {
	b, err := hex.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("%.40q is not pairs of hexadecimal digits", text)
	}
	*h = hexBytes(b)
	return nil
}

// bothForms returns s so that even "jq -r" prints it harmlessly, and exactly if that is different.
func bothForms(s string) (string, hexBytes) {
	if text := render.Text(s); text != s {
		return text, hexBytes(s)
	}
	return s, ""
}

// A pKey is written in hexadecimal, as in "0xffff".
type pKey uint16

func (k pKey) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "0x%04x", uint16(k)), nil }

func (k *pKey) UnmarshalText(text []byte) error {
	return parseNumber("P_Key", string(text), (*uint16)(k))
}

// convertKeys keeps nil, which means that a table was not read.
func convertKeys[To, From ~uint16](keys []From) []To {
	if keys == nil {
		return nil
	}
	converted := make([]To, len(keys))
	for i, k := range keys {
		converted[i] = To(k)
	}
	return converted
}

// jsonCounters is an object with a member for each counter. It has no room for Saturated.
type jsonCounters []ib.Reading

func (c jsonCounters) MarshalJSON() ([]byte, error) {
	b := append(make([]byte, 0, 32*len(c)), '{')
	for i, r := range c {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), r.Counter.String()...), `":`...)
		b = strconv.AppendUint(b, r.Value, 10)
	}
	return append(b, '}'), nil
}

// readings puts the two members that a port has for its counters together again.
func readings(values map[ib.Counter]uint64, saturated []ib.Counter) ([]ib.Reading, error) {
	for _, c := range saturated {
		if _, ok := values[c]; !ok {
			return nil, fmt.Errorf(`%v is "saturated" but not among the "counters"`, c)
		}
	}
	list := slices.Grow([]ib.Reading(nil), len(values))
	for _, c := range slices.Sorted(maps.Keys(values)) {
		list = append(list, ib.Reading{Counter: c, Value: values[c], Saturated: slices.Contains(saturated, c)})
	}
	return list, nil
}
