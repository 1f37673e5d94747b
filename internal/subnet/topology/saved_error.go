package topology

import (
	"strings"

	"github.com/weft/weft/ib"
)

// A savedError is what a file keeps of an error.
type savedError struct {
	text          string
	duplicateGUID bool
}

func (e savedError) Error() string { return e.text }

func (e savedError) Unwrap() error {
	if e.duplicateGUID {
		return ib.ErrDuplicateGUID
	}
	for _, err := range []error{ib.ErrCutShort, ib.ErrNoLink} { // files have only the text of these
		if strings.HasPrefix(e.text, err.Error()) {
			return err
		}
	}
	return nil
}
