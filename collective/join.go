package collective

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// Join returns the group of all ranks of this process's job, once they have all called it. A process without a launcher is a job
// of one. If ctx ends first, the error names the ranks that have not arrived.
func Join(ctx context.Context, cfg *Config) (*Group, error) {
	g, err := join(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("collective: Join: %w", err)
	}
	return g, nil
}

func join(ctx context.Context, cfg *Config) (*Group, error) {
	p, err := newPlan(ctx, cfg)
	if err != nil {
		return nil, err
	}
	m := &bootstrap{plan: p}
	defer m.close()
	if err := m.locateRankZero(ctx); err != nil {
		return nil, err
	}
	j, err := newJob(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = j.release() }() // a group has a reference of its own
	mesh, err := j.newMesh(digest(j.id, "all"))
	if err != nil {
		return nil, err
	}
	self := member{Memory: j.memoryKey, Host: p.host, Token: j.token, Program: j.port, Group: mesh.port}
	members, err := m.exchangeMembers(ctx, self)
	m.close()
	if err == nil {
		err = j.setMembers(members)
	}
	if err != nil {
		return nil, errors.Join(err, mesh.close())
	}
	rankAddrs := make([]rankAddr, p.Size)
	for rank, member := range members {
		rankAddrs[rank] = rankAddr{rank, member.Group}
	}
	g := j.newGroup(mesh, rankAddrs)
	if err := g.form(ctx); err != nil {
		_ = g.Close()
		return nil, err
	}
	return g, nil
}

// digest returns a short name that differs for different parts.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}
