package collective

import (
	"errors"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/coll"
)

// ErrMismatch means that the ranks of a group have made different calls. The error's text has two of them.
var ErrMismatch = coll.ErrMismatch

// A RankError says which rank has ended a group, and how.
type RankError struct {
	_ struct{}

	Rank int
	// Err wraps [weft.ErrPeerLost] if the rank has died or cannot be reached. If its context has ended, Err wraps the context's error
	// only at that rank itself.
	Err error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }

// Unwrap returns Err.
func (e *RankError) Unwrap() error { return e.Err }

var (
	errLost = fmt.Errorf("%w: it has died, or cannot be reached", weft.ErrPeerLost)
	errBusy = errors.New("another goroutine is in a collective of this group: give each a group of its own with Split")
)
