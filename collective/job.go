package collective

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/launch"
)

// A job is what the groups that descend from one Join have in common.
type job struct {
	*plan
	id        string
	token     string
	memoryKey string
	members   []member // by rank in the job

	shared     *weft.Domain
	references atomic.Int32

	// These are for the program's own messages.
	endpoint *weft.Endpoint
	port     string
	vector   *weft.AddressVector
}

// A member is where a rank of the job is.
type member struct {
	Memory string `json:"memory,omitempty"` // the same for ranks that share memory
	Host   string `json:"host,omitempty"`
	Token  string `json:"token"` // random, and part of the names of its endpoints
	// These are results of portOf, for the program's endpoint and for that of the first group.
	Program string `json:"program"`
	Group   string `json:"group"`
}

// portOf returns a listener's port, or its whole address if that is on shared memory.
func portOf(l *weft.Listener) string {
	_, port := splitAddr(l.Addr().String())
	return cmp.Or(port, l.Addr().String())
}

func (m member) addr(port string) string {
	if strings.HasPrefix(port, "shm://") {
		return port
	}
	return net.JoinHostPort(cmp.Or(m.Host, "127.0.0.1"), port)
}

// newJob returns a job with one reference.
func newJob(p *plan) (j *job, err error) {
	j = &job{plan: p, id: digest(p.Name, strconv.Itoa(p.Size)), token: rand.Text()[:12]}
	if key := launch.MemoryKey(); key != "" && p.allows("shm") {
		j.memoryKey = digest(key)
	}
	cfg := p.domain
	if cfg.TLS != nil && len(cfg.Secret) == 0 {
		cfg.Secret = []byte(j.id) // TLS still decides who is admitted, but under it address vectors share a connection only with a secret
	}
	if j.shared, err = weft.Open(&cfg); err != nil {
		return nil, err
	}
	j.references.Store(1)
	if j.endpoint, j.port, err = j.listen(j.id); err != nil {
		return nil, errors.Join(err, j.release())
	}
	j.vector = j.endpoint.NewAddressVector()
	return j, nil
}

// listen returns an endpoint that admits only those with the same ID, since another job can get the port of a rank that has died.
func (j *job) listen(id string) (e *weft.Endpoint, port string, err error) {
	name := fmt.Sprintf("%s/%d/%s", id, j.Rank, j.token)
	e, err = j.shared.NewEndpoint(&weft.EndpointConfig{Name: name, Accept: func(p *weft.Peer) error {
		if _, _, ok := parseName(id, p); !ok {
			return errOtherJob
		}
		return nil
	}})
	if err != nil {
		return nil, "", err
	}
	listener, err := e.Listen(j.listenAddr())
	if err != nil {
		return nil, "", errors.Join(err, e.Close())
	}
	return e, portOf(listener), nil
}

var errOtherJob = errors.New("the address belongs to another job")

// dial returns the peer at an index of a vector, if it is the endpoint with this ID of a rank of the job. Jobs without a name can
// have the same IDs, but not the same tokens.
func (j *job) dial(ctx context.Context, v *weft.AddressVector, index int, id string, rank int) (*weft.Peer, error) {
	p, err := v.Peer(ctx, index)
	if err != nil {
		return nil, err
	}
	if got, token, ok := parseName(id, p); !ok || got != rank || token != j.members[rank].Token {
		_ = p.Close()
		return nil, errOtherJob
	}
	return p, nil
}

// parseName returns the rank in the job and the token of a peer, if its endpoint has this ID.
func parseName(id string, p *weft.Peer) (rank int, token string, ok bool) {
	peerID, rest, _ := strings.Cut(p.Info().Name, "/")
	digits, token, _ := strings.Cut(rest, "/")
	rank, err := strconv.Atoi(digits)
	return rank, token, peerID == id && err == nil
}

func (j *job) setMembers(members []member) error {
	j.members = members
	addrs := make([]string, len(members))
	for rank := range members {
		if j.OneHost {
			members[rank].Host = ""
		}
		addrs[rank] = members[rank].addr(members[rank].Program)
	}
	_, err := j.vector.Insert(addrs...)
	return err
}

func (j *job) release() error {
	if j.references.Add(-1) > 0 {
		return nil
	}
	return j.shared.Close()
}
