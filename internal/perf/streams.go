package perf

import (
	"context"
	"crypto/rand"
	"net"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/stream"
)

// The trials of streams run on a connection of their own, to a listener beside the server's. The server says only how
// its address differs, since the client may know the first by another host name or directory.

func streamConfig(cfg *weft.Config) *stream.Config {
	if cfg == nil {
		return nil
	}
	return &stream.Config{Config: *cfg}
}

// beside returns addr with another ending: a suffix for shared memory, or else a port.
func beside(addr, ending string) string {
	if strings.HasPrefix(addr, "shm://") {
		return addr + ending
	}
	return addr[:strings.LastIndex(addr, ":")+1] + ending
}

// listenBeside opens a listener until ctx ends, and returns it with its ending.
func listenBeside(ctx context.Context, addr string, cfg *weft.Config) (l *stream.Listener, ending string, err error) {
	local := strings.HasPrefix(addr, "shm://")
	if ending = "0"; local {
		ending = "." + rand.Text()[:6]
	}
	if l, err = stream.Listen(beside(addr, ending), streamConfig(cfg)); err != nil {
		return nil, "", err
	}
	closeWith(ctx, l)
	if bound := l.Addr().String(); !local {
		ending = bound[strings.LastIndex(bound, ":")+1:]
	}
	return l, ending, nil
}

// openStream is the server's side of Client.openStream.
func (s *session) openStream(ctx context.Context) error {
	l, ending, err := listenBeside(ctx, s.weft.peer.Info().Addr, s.cfg)
	if err == nil {
		err = tell(ctx, s.weft, answer{Ending: ending})
	}
	if err == nil {
		s.stream, err = l.Accept()
	}
	if err != nil {
		return err
	}
	closeWith(ctx, s.stream)
	return l.Close()
}

// openStream returns the connection, which it makes on first use.
func (c *Client) openStream(ctx context.Context) (_ net.Conn, err error) {
	if c.stream != nil {
		return c.stream, nil
	}
	if err := tell(ctx, c.weft, request{OpenStream: true}); err != nil {
		return nil, err
	}
	a, err := c.answer(ctx)
	if err == nil {
		c.stream, err = (&stream.Dialer{Config: streamConfig(c.cfg)}).Dial(ctx, beside(c.addr, a.Ending))
	}
	return c.stream, err
}
