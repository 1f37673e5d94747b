package testenv

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Repeating returns a buffer of so many laps, which takes the memory of two: all but the last are the same pages.
func Repeating(tb testing.TB, lap, laps int) []byte {
	const both = unix.PROT_READ | unix.PROT_WRITE
	buf := Must(unix.Mmap(-1, 0, lap*laps, both, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
	tb.Cleanup(func() { NoError(tb, unix.Munmap(buf)) })
	fd := Must(unix.MemfdCreate("lap", unix.MFD_CLOEXEC))
	NoError(tb, unix.Ftruncate(fd, int64(lap)))
	for i := range laps - 1 {
		Must(unix.MmapPtr(fd, 0, unsafe.Pointer(&buf[i*lap]), uintptr(lap), both, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE))
	}
	NoError(tb, unix.Close(fd))
	return buf
}

// InMapping reports whether buf starts in a mapping whose line in /proc has this text.
func InMapping(buf []byte, text string) bool {
	address := uintptr(unsafe.Pointer(&buf[0]))
	for line := range strings.Lines(string(Must(os.ReadFile("/proc/self/maps")))) {
		var start, end uintptr
		if Must(fmt.Sscanf(line, "%x-%x", &start, &end)); address >= start && address < end {
			return strings.Contains(line, text)
		}
	}
	return false
}
