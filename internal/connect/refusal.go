package connect

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

var verdicts = map[wire.Verdict]error{
	wire.Denied: errs.ErrDenied, wire.Malformed: errs.ErrProtocol, wire.Unroutable: errors.ErrUnsupported,
}

// errRestarting is the refusal of a listener that closes while its socket stays open for another process. Diallers
// recognize it by its text, which therefore must never change. Those of the first release only report it.
var errRestarting = errors.New("the listener is restarting; dial again")

// refusal returns the hello that tells the other end of err. It gives nothing else away.
func refusal(err error) wire.Hello {
	h := wire.Hello{Verdict: wire.Failed, Reason: err.Error()}
	for verdict, sentinel := range verdicts {
		if errors.Is(err, sentinel) {
			h.Verdict = verdict
		}
	}
	return h
}

// refused returns the error for a listener's hello, if that is a refusal.
func refused(h wire.Hello) error {
	switch sentinel := verdicts[h.Verdict]; {
	case h.Verdict == wire.Accepted:
		return nil
	case h.Verdict == wire.Failed && h.Reason == errRestarting.Error():
		return errRestarting
	case h.Verdict == wire.Denied:
		return fmt.Errorf("%w by the listener: %q", sentinel, h.Reason)
	case sentinel != nil:
		return fmt.Errorf("%w, says the listener: %q", sentinel, h.Reason)
	}
	return fmt.Errorf("the listener failed: %q", h.Reason)
}
