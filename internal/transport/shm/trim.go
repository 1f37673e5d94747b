package shm

import (
	"os"

	"github.com/weft/weft/internal/wire"
)

// Trim implements transport.Link. It frees the bulk area if that is empty and went round less than once. If neither end
// has moved, it frees all but the unread bytes, and has the reader ring when it goes on.
func (l *Link) Trim(keepNext bool) bool {
	if l.in.ended.Load() && l.in.left.Load() != 0 { // everything is read, and its writer is no longer there to do this
		l.host.freePages(l.in.bulk[:])
	}
	w := &l.out
	if !w.dirty {
		return true
	}
	taken := w.taken.Load()
	unread, moved := min(w.at.lead(taken).bulk, bulkSize), w.at.bulk-w.trimmedAt
	stalled := moved == 0 && taken == w.takenThen
	w.trimmedAt, w.takenThen = w.at.bulk, taken
	if moved >= bulkSize || unread > 0 && !stalled {
		return false
	}
	kept := unread
	if keepNext {
		kept += wire.MaxPayload
	}
	l.freeAllBut(w.offset(cursor{bulk: w.at.bulk - unread}), kept)
	w.dirty = kept > 0
	return unread == 0 || l.err != nil || l.AwaitTaken(w.position(taken))
}

// freeAllBut frees the pages of the outgoing bulk area, except those of the payloads in n bytes from an offset.
func (l *Link) freeAllBut(offset, n uint64) {
	page := uint64(os.Getpagesize())
	free := func(from, to uint64) {
		if from, to = (from+page-1)&^(page-1), to&^(page-1); from < to {
			l.host.freePages(l.out.bulk[from:to])
		}
	}
	switch end := offset + n; {
	case n == 0:
		free(0, bulkBytes)
	case end <= bulkSize:
		free(0, offset)
		free(end, bulkBytes)
	default: // one payload may run on into the margin, and the next ones lie at the start
		free(end-bulkSize, offset)
	}
}
