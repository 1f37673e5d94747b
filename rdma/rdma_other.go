//go:build !linux || !(amd64 || arm64) || portable || nordma

package rdma

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/transport"
)

var errLeftOut = fmt.Errorf("%w: this binary has no RDMA, which needs Linux on amd64 or arm64, and a build without the tag nordma", errors.ErrUnsupported)

type noDriver struct{}

func (noDriver) Probe() (string, error) { return "", errLeftOut }

// Connect declines at this end's first turn to speak.
func (noDriver) Connect(_ context.Context, h *transport.Handshake) (transport.PendingLink, error) {
	if !h.Dialler {
		if _, err := h.Hear(); err != nil {
			return nil, err
		}
	}
	return nil, h.Say("", errLeftOut)
}

func (noDriver) Close() {}

func newDriver(*Config) driver { return noDriver{} }

func listPorts() ([]Port, error) { return nil, errLeftOut }
