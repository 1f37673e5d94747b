package wire

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// These are golden values, like those in golden_test.go.
func TestTheAdditionsForFileRegions(t *testing.T) {
	Equal(t, "the numbers", fmt.Sprint(FileRegions, WantsContents, OfFile, BadFile), "4 4 512 2")
}
