package launch

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"
)

// torchJoins gives each Join of this process a key of its own, so that it does not find the address of an earlier one.
var torchJoins atomic.Int32

func torchrun(_ context.Context, env Environment) (Job, error) {
	j, err := env.job("RANK", "WORLD_SIZE")
	// The run's ID can be "none", but no other job that is running has this address.
	j.Name = env.join("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT")
	j.OneHost = env("LOCAL_WORLD_SIZE") == strconv.Itoa(j.Size)
	master := net.JoinHostPort(env("MASTER_ADDR"), env("MASTER_PORT"))
	if env("TORCHELASTIC_USE_AGENT_STORE") == "True" { // torchrun itself listens there
		j.Store = torchStore{master, fmt.Sprint("/weft/", j.Name, "/", torchJoins.Add(1)), j.Rank}
	} else {
		j.Addr = master
	}
	return j, err
}

// A torchStore is a client of PyTorch's TCPStore.
type torchStore struct {
	addr, key string
	rank      int
}

// A request is one of these bytes and its arguments. Counts, and the lengths before strings, have 64 bits.
const (
	torchValidate = 0
	torchSet      = 1
	torchGet      = 3
	torchWait     = 6

	torchMagic    = 0x3C85F7CE
	maxTorchValue = 1024
)

func (torchStore) Private() bool { return false }
func (torchStore) Close() error  { return nil }

func (s torchStore) Share(ctx context.Context, value string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
	if err != nil {
		return "", fmt.Errorf("reach torchrun's store: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	value, err = s.talk(conn, value)
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("rank 0 has not arrived: %w", ctx.Err())
	case err != nil:
		return "", fmt.Errorf("torchrun's store at %q: %w", s.addr, err)
	}
	return value, nil
}

func (s torchStore) talk(conn io.ReadWriter, value string) (string, error) {
	request := binary.LittleEndian.AppendUint32([]byte{torchValidate}, torchMagic)
	if s.rank == 0 {
		request = appendString(appendString(append(request, torchSet), s.key), value)
	}
	request = appendString(binary.LittleEndian.AppendUint64(append(request, torchWait), 1), s.key)
	var present uint8
	if err := ask(conn, request, &present); err != nil {
		return "", err
	}
	var length uint64
	if err := ask(conn, appendString([]byte{torchGet}, s.key), &length); err != nil {
		return "", err
	}
	if length > maxTorchValue {
		return "", fmt.Errorf("it offers %d bytes for an address", length)
	}
	stored := make([]byte, length)
	_, err := io.ReadFull(conn, stored)
	return string(stored), err
}

func ask[T uint8 | uint64](conn io.ReadWriter, request []byte, answer *T) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	return binary.Read(conn, binary.LittleEndian, answer)
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}
