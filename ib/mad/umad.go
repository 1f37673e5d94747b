package mad

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// A deviceFile is an open file of /dev/infiniband.
type deviceFile interface {
	io.ReadWriteCloser
	// registerAgent takes a struct ib_user_mad_reg_req2, and writes the agent's number to its start.
	registerAgent(request []byte) error
}

// A umad is one open /dev/infiniband/umadN. One goroutine may read or close it while another registers or writes.
type umad struct {
	port   localPort
	file   deviceFile
	agents map[Service]uint32
	out    []byte
}

// Each read and write has struct ib_user_mad_hdr before the datagram. QP, Q_Key and LID are big-endian, and the rest is in
// the host's order.
const (
	umadAgent, umadStatus, umadTimeout, umadRetries, umadLength = 0, 4, 8, 12, 16

	umadQP, umadQKey, umadLID, umadServiceLevel = 20, 24, 28, 30
	umadGlobal, umadGIDIndex, umadHopLimit      = 32, 33, 34
	umadGID, umadPKeyIndex                      = 36, 56
	umadHeader                                  = 64
)

// rmppRetries is how often the kernel repeats the unacknowledged packets of a long datagram, as it does for OpenSM.
const rmppRetries = 3

func (u *umad) register(s Service, methods []Method) error {
	request := make([]byte, 40)
	request[8], request[9] = byte(s.Class), s.Version
	if !s.Class.isSubnetManagement() {
		native.PutUint32(request[4:], 1) // the queue pair
	}
	for _, m := range methods {
		mask := request[16+m&0x7f/64*8:]
		native.PutUint64(mask, native.Uint64(mask)|1<<(m%64))
	}
	native.PutUint32(request[32:], s.OUI)
	if s.Class.hasRMPP() {
		request[36] = 1 // its version
	}
	err := u.file.registerAgent(request)
	switch unsupported := errors.Is(err, syscall.EPROTONOSUPPORT); {
	case unsupported && s.Class.isSubnetManagement():
		return fmt.Errorf("mad: %v %s: %w", u.port, u.port.whyNoSMI(), errors.ErrUnsupported)
	case unsupported:
		return fmt.Errorf("mad: %v has only subnet management: %w", u.port, errors.ErrUnsupported)
	case err != nil:
		return fmt.Errorf("mad: %v refuses an agent of class %#02x: %w", u.port, uint8(s.Class), err)
	}
	u.agents[s] = native.Uint32(request)
	return nil
}

func (u *umad) agentFor(e envelope) (uint32, error) {
	s := Service{Class: e.class, Version: e.bytes[2]}
	if e.class.hasOUI() && len(e.bytes) >= ouiAt+4 {
		s.OUI = be.Uint32(e.bytes[ouiAt:]) & (1<<24 - 1)
	}
	if _, ok := u.agents[s]; !ok {
		if err := u.register(s, nil); err != nil {
			return 0, err
		}
	}
	return u.agents[s], nil
}

func (u *umad) write(e envelope, timeout time.Duration) error {
	agent, err := u.agentFor(e)
	if err != nil {
		return err
	}
	var b [umadHeader]byte
	native.PutUint32(b[umadAgent:], agent)
	native.PutUint32(b[umadTimeout:], uint32((min(timeout, 1<<30*time.Millisecond) + time.Millisecond - 1).Milliseconds()))
	if usesRMPP(e.bytes) { // a single packet is its sender's to repeat
		native.PutUint32(b[umadRetries:], rmppRetries)
	}
	be.PutUint32(b[umadQP:], e.QP)
	be.PutUint32(b[umadQKey:], e.QKey)
	be.PutUint16(b[umadLID:], e.LID)
	b[umadServiceLevel] = e.ServiceLevel
	native.PutUint16(b[umadPKeyIndex:], e.PKeyIndex)
	if e.GID.IsValid() {
		b[umadGlobal], b[umadGIDIndex], b[umadHopLimit], *(*[16]byte)(b[umadGID:]) = 1, e.GIDIndex, 64, e.GID.As16()
	}
	u.out = append(append(u.out[:0], b[:]...), e.bytes...)
	if _, err := u.file.Write(u.out); err != nil {
		return u.failure(err)
	}
	return nil
}

// An arrival is the result of one read. Its bytes are in the buffer of that read.
type arrival struct {
	from   Address
	bytes  []byte
	status uint32
	err    error
}

// read waits for a datagram, and replaces the buffer if that is too small.
func (u *umad) read(buffer *[]byte) arrival {
	if *buffer == nil {
		*buffer = make([]byte, umadHeader+Size)
	}
	b := *buffer
	n, err := u.file.Read(b)
	for errors.Is(err, syscall.ENOSPC) { // the header has come, with the whole length
		b = make([]byte, max(int(native.Uint32(b[umadLength:])), len(b))+umadHeader)
		*buffer = b
		n, err = u.file.Read(b)
	}
	if err != nil {
		return arrival{err: u.failure(err)}
	}
	from := Address{
		LID: be.Uint16(b[umadLID:]), QP: be.Uint32(b[umadQP:]), ServiceLevel: b[umadServiceLevel], PKeyIndex: native.Uint16(b[umadPKeyIndex:]),
	}
	if b[umadGlobal] != 0 {
		from.GID, from.GIDIndex = netip.AddrFrom16([16]byte(b[umadGID:])), b[umadGIDIndex]
	}
	return arrival{from: from, bytes: b[umadHeader:min(max(n, umadHeader), umadHeader+MaxSize)], status: native.Uint32(b[umadStatus:])}
}

func (u *umad) failure(err error) error {
	if errors.Is(err, os.ErrClosed) {
		err = net.ErrClosed
	}
	return fmt.Errorf("mad: %v: %w", u.port, err)
}

func (u *umad) close() error {
	if err := u.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
