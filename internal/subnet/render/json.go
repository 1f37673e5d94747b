package render

import (
	"encoding/json"
	"io"

	"github.com/weft/weft/ib"
)

// A Ref is how every JSON names a port.
type Ref struct {
	Node ib.GUID `json:"guid"`
	Port int     `json:"port"`
}

// RefTo returns nil for no port.
func RefTo(p *ib.Port) *Ref {
	if p == nil {
		return nil
	}
	return &Ref{p.Node.GUID, p.Number}
}

// JSON writes one value, indented.
func JSON[T any](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
