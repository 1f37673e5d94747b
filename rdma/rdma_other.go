//go:build !linux || !(amd64 || arm64) || portable || nordma

package rdma

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weft/weft/internal/transport"
)

var errLeftOut = fmt.Errorf("%w: this binary has no RDMA, which needs Linux on amd64 or arm64, and a build without the tag nordma", errors.ErrUnsupported)

type noDriver struct{}

func (noDriver) Probe() error { return errLeftOut }
func (noDriver) Open(netip.Addr, time.Duration) (transport.PendingLink, error) {
	return nil, errLeftOut
}
func (noDriver) Close() {}

func newDriver(*Config) driver { return noDriver{} }

func listPorts() ([]Port, error) { return nil, errLeftOut }
