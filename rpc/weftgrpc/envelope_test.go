package weftgrpc

import (
	"reflect"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	. "github.com/weft/weft/internal/testenv"
)

// Other releases send and expect these bytes.
var golden = map[string]struct {
	envelope
	bytes string
}{
	"a unary request": {
		envelope{
			flags: flagRequest | flagHeader | flagMessage | flagCompressed, authority: "a", userAgent: "u", subtype: "s", compression: "z",
			header: metadata.Pairs("k", "1", "k", ""),
		},
		"01 1d  0161 0175 0173 017a  016b 0131 016b 00 00",
	},
	"a stream's request":  {envelope{flags: flagRequest | flagHeader | flagStream}, "01 07  00 00 00 00  00"},
	"a reply":             {envelope{flags: flagHeader | flagMessage | flagStatus}, "01 2c  00  00 00 00"},
	"a need for a stream": {envelope{flags: flagStream}, "01 02"},
	"a message":           {envelope{flags: flagMessage}, "01 08"},
	"an oversize message": {envelope{flags: flagMessage | flagOversize, length: 300}, "01 48  ac02"},
	"a message that acknowledges": {
		envelope{flags: flagMessage | flagReceived | flagOversize, received: 3, length: 300},
		"01 c8  03  ac02",
	},
	"a failure": {
		envelope{flags: flagStatus, code: codes.NotFound, text: "no", trailer: metadata.Pairs("t-bin", "\x00")},
		"01 20  05 026e6f  05742d62696e 0100 00",
	},
}

func TestTheBytesOfEnvelopes(t *testing.T) {
	for name, g := range golden {
		SameBytes(t, name, g.append(nil), g.bytes)
		var parsed envelope
		NoError(t, parsed.parse(Unhex(g.bytes)))
		Equal(t, name+" is parsed", reflect.DeepEqual(parsed, g.envelope), true)
		for n := range len(Unhex(g.bytes)) {
			ErrorSays(t, new(envelope).parse(Unhex(g.bytes)[:n]), "weftgrpc")
		}
	}
}

func TestBadEnvelopesAreRefused(t *testing.T) {
	for bytes, text := range map[string]string{
		"02 08":                       "version 2",
		"01 80 00":                    "malformed", // a count, but no message
		"01 10":                       "malformed", // compressed, but no message
		"01 08 00":                    "malformed", // a byte too many
		"01 20 8080808010 00 00":      "malformed", // a code of 33 bits
		"01 20 00 ffffffffffffffff7f": "malformed", // a text that is longer than the envelope
		"01 04 023a61 00 00":          "not valid", // a reserved key
		"01 04 0141 00 00":            "not valid", // a capital letter
		"01 04 0161 010a 00":          "not valid", // a line feed
	} {
		ErrorSays(t, new(envelope).parse(Unhex(bytes)), text)
	}
	many := envelope{flags: flagHeader, header: metadata.MD{"k": make([]string, maxMetadata/pairCost)}}
	ErrorIs(t, new(envelope).parse(many.append(nil)), errLongMetadata)
}

func FuzzEnvelope(f *testing.F) {
	for _, g := range golden {
		f.Add(Unhex(g.bytes))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second envelope
		if first.parse(data) != nil {
			return
		}
		NoError(t, second.parse(first.append(nil)))
		Equal(t, "the envelope is the same after encoding", reflect.DeepEqual(first, second), true)
		if first.code != codes.OK {
			Equal(t, "a failure stays one", first.status() != nil, true)
		}
	})
}
