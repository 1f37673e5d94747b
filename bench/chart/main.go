// Command chart draws the rows of bench/versus that have UCX as their peer. It reads that command's output, or a page
// that has its tables, and writes SVG.
package main

import (
	"fmt"
	"io"
	"os"
)

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) error {
	text, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	bars, err := readBars(string(text))
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, draw(bars))
	return err
}
