package sys

import "fmt"

// A ReserveError is wrapped by the error of CheckDescriptor. It is the number of descriptors in the program's reserve.
type ReserveError int

func (e ReserveError) Error() string {
	return fmt.Sprintf("of which Weft leaves the last %d to the program", int(e))
}
