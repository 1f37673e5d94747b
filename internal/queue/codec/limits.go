package codec

import (
	"fmt"
	"strings"

	"github.com/weft/weft"
)

// The limits of a queue. Package queue documents the first three.
const (
	MaxName    = 128
	MaxHeader  = 256
	InlineSize = 8 << 10
	MaxRoutes  = 64
	MaxHolders = 32 // in a Status
)

// The limits of each client.
const (
	MaxCalls   = 8192 // and the one in reserve
	MaxHandles = 4096
	MaxHolds   = 1 << 20
)

// At both ends, only a few calls keep the memory of a long message, or one burst would cost 128 MiB for good.
const (
	KeptReplies = 64
	ShortReply  = 256
)

// Within refuses a setting that is negative or above most.
func Within(what string, n, most int) error {
	if n < 0 || n > most {
		return Because(weft.ErrOutOfRange, fmt.Sprintf("%s must be from 0 to %d", what, most))
	}
	return nil
}

// CheckName refuses what cannot be the name of a queue.
func CheckName(name string) error {
	if name == "" || len(name) > MaxName || name[0] == '-' || strings.ContainsFunc(name, notInNames) {
		return Because(ErrInvalid, fmt.Sprintf(
			`%.140q is no name: one has 1 to %d ASCII letters, digits and "_-.:/", and does not start with "-"`, name, MaxName))
	}
	return nil
}

func notInNames(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.:/", r)
}

// CheckClientName refuses a name that is too long for a client. It can have any bytes.
func CheckClientName(name string) error {
	return Within("the length of a client's name", len(name), MaxName)
}

// CheckItem refuses a header or a payload that is too long for the named queue.
func CheckItem(name string, header, size, maxItemSize int) error {
	if header > MaxHeader {
		return Because(weft.ErrOutOfRange, fmt.Sprintf("a header of %d bytes is longer than %d", header, MaxHeader))
	}
	if size < 0 || size > maxItemSize {
		return Because(weft.ErrOutOfRange, fmt.Sprintf("%q takes items of up to %d bytes, not %d", name, maxItemSize, size))
	}
	return nil
}
