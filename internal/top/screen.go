package top

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// The control sequences of a VT100 and its successors.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the alternate screen, with no cursor and no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	eraseLine   = "\x1b[K"
)

// quitKeys has Ctrl-C and Ctrl-D, which are ordinary keys in raw mode.
const quitKeys = "qQ\x03\x04"

// A screen is a terminal that top has taken over.
type screen struct {
	terminal *os.File
	drawn    size
	restore  func() // the mode of the keyboard
}

// openScreen calls quit when the user asks for that. If the keyboard is not a terminal, only a signal can.
func openScreen(keyboard, terminal *os.File, quit func()) (*screen, error) {
	s := &screen{terminal: terminal, restore: func() {}}
	if fd := int(keyboard.Fd()); term.IsTerminal(fd) {
		mode, err := term.MakeRaw(fd)
		if err != nil {
			return nil, fmt.Errorf("setting up the terminal: %w", err)
		}
		s.restore = func() { _ = term.Restore(fd, mode) } // it fails only if the terminal is gone
		go awaitQuitKey(keyboard, quit)
	}
	_, _ = terminal.WriteString(enterScreen) // draw reports a terminal that is gone
	return s, nil
}

func awaitQuitKey(keyboard *os.File, quit func()) {
	defer quit()
	for keys := bufio.NewReader(keyboard); ; {
		if key, err := keys.ReadByte(); err != nil || strings.IndexByte(quitKeys, key) >= 0 {
			return
		}
	}
}

func (s *screen) size() size {
	width, height, err := term.GetSize(int(s.terminal.Fd()))
	if err != nil || width == 0 || height == 0 { // as on a serial line
		return size{80, 24}
	}
	return size{width, height}
}

func (s *screen) isResized() bool { return s.size() != s.drawn }

// draw erases each line before it writes that. Erasing behind a full line would take its last character.
func (s *screen) draw(p page) error {
	s.drawn = s.size()
	lines := make([]string, s.drawn.height)
	copy(lines, p.lines(s.drawn))
	_, err := s.terminal.WriteString(home + eraseLine + strings.Join(lines, "\r\n"+eraseLine))
	return err
}

func (s *screen) close() {
	_, _ = s.terminal.WriteString(leaveScreen) // it fails only if the terminal is gone
	s.restore()
}
