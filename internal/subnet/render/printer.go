package render

import (
	"bufio"
	"fmt"
	"io"
)

// A Printer buffers text. Flush returns the first error of any write.
type Printer struct{ *bufio.Writer }

// NewPrinter returns a Printer to w.
func NewPrinter(w io.Writer) Printer { return Printer{bufio.NewWriter(w)} }

// Print is like fmt.Print.
func (p Printer) Print(args ...any) { _, _ = fmt.Fprint(p, args...) }

// Printf is like fmt.Printf.
func (p Printer) Printf(format string, args ...any) { _, _ = fmt.Fprintf(p, format, args...) }
