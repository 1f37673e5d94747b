//go:build linux

package main

import (
	"os"

	"github.com/weft/weft"
)

// fileContents returns the bytes of a read-only file, which follow from its size.
func fileContents(size int) []byte { return sealInto(make([]byte, size), 0, 0) }

func (g *guest) registerFile(contents []byte, offset int64, access weft.Access) {
	g.file, g.fileOffset = must(os.CreateTemp(*directory, "file")), offset
	must(g.file.WriteAt(contents, offset))
	g.region = must(g.domain.RegisterFile(g.file, offset, int64(len(contents)), access))
	check(os.Remove(g.file.Name()))
}

// readFile reads a file whose descriptor may be passed to this process.
func (v *visit) readFile() error {
	return v.call(v.host.Endpoint, func(c call) error {
		contents := fileContents(envelope + v.size(2*longest))
		remote, err := c.ownRegion(readOnlyFile, len(contents))
		for steps := v.IntN(200); steps > 0 && err == nil; steps-- {
			offset, part := v.partOf(contents)
			err = c.get(remote, offset, part)
		}
		readFiles.ranIf(err == nil)
		return err
	})
}
