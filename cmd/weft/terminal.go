package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// isTerminal takes a reader or a writer.
func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progressLine returns a function that rewrites the last line of w, if that is a terminal.
func progressLine(w io.Writer) func(string) {
	if !isTerminal(w) {
		return func(string) {}
	}
	return func(line string) { _, _ = fmt.Fprint(w, "\r\x1b[K", line) }
}
