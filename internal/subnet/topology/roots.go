package topology

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/weft/weft/internal/subnet/fattree"
)

// maxRoots is more than a subnet has LIDs for.
const maxRoots = 1 << 16

// ReadRoots reads OpenSM's root_guid_file, which has a GUID on each line, and takes the names of switches too. A name with "#"
// in it needs quotes, since that begins a comment. Errors begin with "name:".
func ReadRoots(name string, r io.Reader) (roots fattree.Roots, err error) {
	err = Lines(name, r, func(text string) error {
		if strings.HasPrefix(strings.ToLower(text), "0x") { // as for OpenSM, what follows a GUID is a remark
			text = strings.Fields(text)[0]
		}
		if text[0] == '#' {
			return nil
		}
		if len(roots) == maxRoots {
			return fmt.Errorf("there are more than %d roots", maxRoots)
		}
		root, err := parseName(text)
		roots = append(roots, root)
		return err
	})
	if err == nil && roots == nil {
		err = inFile(name, atLine(1, errors.New("the file names no switch")))
	}
	return roots, err
}
