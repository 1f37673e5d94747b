package mad

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// SimulatorConfig says which simulator, and where in its fabric. A nil one, and each zero field, means the default.
type SimulatorConfig struct {
	_ struct{}

	// Socket is the simulator's name. The default is $IBSIM_SOCKNAME, or else "sim".
	Socket string
	// Host is the name of the node on whose first port this one sits. The default is $SIM_HOST, or else the first node.
	Host string
}

// A SimulatorPort is a client of ibsim, which takes ten at a time. It carries single packets, and needs Linux.
type SimulatorPort struct {
	control  *net.UnixConn
	data     *dataSocket
	slot     uint32
	attached bool
	marked   atomic.Bool
	in       [simMessage]byte
	closing  sync.Once

	sending sync.Mutex
	out     [simMessage]byte
}

var native = binary.NativeEndian

// A control message is in the host's byte order:
//
//	| magic u32 | slot u32 | operation u32, or 0 for a refusal | length u32 | 64 bytes |
//
// A data message is big-endian:
//
//	| to LID u16, 0 u16 | from LID u16, 0 u16 | to QP u32 | from QP u32 | status u32 | 0 u32 | length u64 | 256 bytes |
const (
	simMagic      = 0xdeadbeef
	simControl    = 80
	simConnect    = 1
	simDisconnect = 2
	simManager    = 9
	simHostName   = 32

	simHeader  = 32
	simMessage = simHeader + Size

	simPatience = 3 * time.Second
)

// OpenSimulator connects to ibsim.
func OpenSimulator(cfg *SimulatorConfig) (*SimulatorPort, error) {
	cfg = cmp.Or(cfg, &SimulatorConfig{})
	name, host := cmp.Or(cfg.Socket, os.Getenv("IBSIM_SOCKNAME"), "sim"), cmp.Or(cfg.Host, os.Getenv("SIM_HOST"))
	p := new(SimulatorPort)
	if err := p.connect(name, host); err != nil {
		_ = p.Close()
		return nil, fmt.Errorf("mad: the simulator %q: %w", name, err)
	}
	return p, nil
}

// simSocket is an abstract name, of which the final NUL is a part.
func simSocket(name, kind string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: "@" + name + ":" + kind + "\x00"}
}

func (p *SimulatorPort) connect(name, host string) (err error) {
	if len(host) >= simHostName {
		return fmt.Errorf("the name of a node has up to %d bytes", simHostName-1)
	}
	id := 1<<22 + rand.Uint32N(math.MaxInt32-1<<22) // beyond the process IDs, which other clients take
	if p.control, err = net.DialUnix("unixgram", simSocket(name, fmt.Sprint("ctl", id)), simSocket(name, "ctl")); err != nil {
		return errors.New("it is not running; start `ibsim -s FILE` with the same IBSIM_SOCKNAME")
	}
	if p.data, err = bindData(simSocket(name, fmt.Sprint("in", id)).Name); err != nil {
		return err
	}
	reply, err := p.ask(simConnect, append(append(native.AppendUint32(nil, id), make([]byte, 8)...), host...), 12+simHostName)
	if errors.Is(err, errRefused) {
		return fmt.Errorf("it has no node %q, or has ten clients already", host)
	} else if err != nil {
		return err
	}
	p.slot, p.attached = native.Uint32(reply), true
	return p.data.connect(simSocket(name, fmt.Sprint("out", p.slot)).Name)
}

var errRefused = errors.New("it refuses")

func (p *SimulatorPort) tell(operation uint32, payload []byte, length uint32) error {
	message := make([]byte, simControl)
	for i, word := range []uint32{simMagic, p.slot, operation, length} {
		native.PutUint32(message[4*i:], word)
	}
	copy(message[16:], payload)
	_ = p.control.SetDeadline(time.Now().Add(simPatience)) // it fails only for a closed socket, as the next does
	_, err := p.control.Write(message)
	return err
}

func (p *SimulatorPort) ask(operation uint32, payload []byte, length uint32) ([]byte, error) {
	message, err := make([]byte, simControl), p.tell(operation, payload, length)
	if err == nil {
		_, err = p.control.Read(message)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errors.New("it does not answer")
	case err == nil && native.Uint32(message[8:]) == 0:
		return nil, errRefused
	}
	return message[16:], err
}

// MarkManager is [KernelPort.MarkManager], but does not fail for a port that has one. It must not run beside itself or Close.
func (p *SimulatorPort) MarkManager() error {
	p.marked.Store(true)
	if _, err := p.ask(simManager, native.AppendUint32(nil, 1), 4); err != nil {
		return fmt.Errorf("mad: the simulator: %w", err)
	}
	return nil
}

// Send implements Port. The simulator tells of every loss at once, whatever the timeout.
func (p *SimulatorPort) Send(d Datagram, _ time.Duration) error {
	e, err := envelopeOf(d, p)
	if err != nil {
		return err
	} else if len(e.bytes) > Size {
		return fmt.Errorf("mad: the simulator carries %d bytes, not %d: %w", Size, len(e.bytes), errors.ErrUnsupported)
	}
	p.sending.Lock()
	defer p.sending.Unlock()
	message := p.out[:]
	clear(message)
	if be.PutUint16(message, e.LID); e.class == DirectedRoute {
		be.PutUint16(message[4:], permissiveLID)
	}
	be.PutUint32(message[8:], e.QP)
	be.PutUint32(message[12:], min(e.QP, 1))
	be.PutUint64(message[24:], uint64(len(e.bytes)))
	copy(message[simHeader:], e.bytes)
	if err := p.data.write(message); err != nil {
		return fmt.Errorf("mad: the simulator has ended: %w", err)
	}
	return nil
}

// Receive implements Port.
func (p *SimulatorPort) Receive(pool *Pool) (Datagram, error) {
	for {
		n, err := p.data.read(p.in[:])
		if err != nil {
			return Datagram{}, err
		} else if n == simMessage {
			from := Address{LID: be.Uint16(p.in[4:]), QP: be.Uint32(p.in[12:])}
			return received(pool, p, from, p.in[simHeader:], be.Uint32(p.in[16:]))
		}
	}
}

// Close implements Port.
func (p *SimulatorPort) Close() error {
	p.closing.Do(func() {
		if p.marked.Load() {
			_, _ = p.ask(simManager, nil, 4) // or the mark would outlast this client
		}
		if p.attached {
			_ = p.tell(simDisconnect, nil, 0) // one that has ended needs no telling
		}
		if p.data != nil {
			p.data.close()
		}
		if p.control != nil {
			_ = p.control.Close() // nothing is left to send
		}
	})
	return nil
}
