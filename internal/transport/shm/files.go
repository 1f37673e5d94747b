package shm

// A descriptor travels on the socket, with a byte that the other end takes for a ring of its doorbell. The kernel
// drops one that is not awaited, so a peer cannot use up this process's.

// SendFile implements transport.Ring.
func (l *Link) SendFile(fd int) bool { return l.host.sendFile(fd) }

// AwaitFile implements transport.Ring.
func (l *Link) AwaitFile() { l.awaitsFile, l.file = true, -1 }

// TakeFile implements transport.Ring.
func (l *Link) TakeFile() int {
	if l.awaitsFile && l.file < 0 {
		l.file = l.host.answerForFile()
	}
	file := l.file
	l.awaitsFile, l.file = false, -1
	return file
}

// answer empties the doorbell.
func (l *Link) answer() {
	if l.awaitsFile && l.file < 0 {
		l.file = l.host.answerForFile()
	} else {
		l.host.answer()
	}
}
