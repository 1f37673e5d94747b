//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
)

// Two ends that both choose ports say this. A problem can take the place of any line. It ends an attempt, and in the first three
// lines also the handshake.
//
//	dialler    its candidates
//	listener   its candidates
//	for each attempt:
//	    dialler    a proposal, and its connect info
//	    listener   its connect info, once it has connected
//	    dialler    nothing, once its probes have crossed
//	    listener   likewise
//
// With the first release there is one attempt, without the proposal and the last line, and each end takes its own best port.

// A proposal is the dialler's choice for one attempt, little-endian.
type proposal struct {
	Indexes  [2]uint8 // of the dialler's candidate and the listener's
	Why      uint8    // an index of criteria
	Patience uint32   // in milliseconds
}

const proposalSize = 7

// maxAttempts leaves room to repeat one on every route, and then to lower the MTU twice.
const maxAttempts = 4 * maxRoutes

// A handshake is one end's part of that.
type handshake struct {
	*transport.Handshake
	driver     *Driver
	places     []place
	own, other []candidate
	failures   []string // of the attempts so far
}

// Connect implements transport.Driver.
func (d *Driver) Connect(ctx context.Context, with *transport.Handshake) (transport.PendingLink, error) {
	h := &handshake{Handshake: with, driver: d}
	run := h.answerFirstRelease
	switch {
	case h.ChoosesPorts && h.Dialler:
		run = h.dial
	case h.ChoosesPorts:
		run = h.answer
	case h.Dialler:
		run = h.dialFirstRelease
	}
	p, err := run(ctx)
	if len(h.failures) > 0 {
		d.listing.Store(nil)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Probe implements transport.Driver.
func (d *Driver) Probe() (string, error) {
	h := &handshake{Handshake: &transport.Handshake{}, driver: d}
	if err := h.list(); err != nil {
		return "", err
	}
	routes, at := plan(h.own, h.own, h.failedLately), h.places[0]
	why := "it is a limited member of its partitions, and reaches only full ones"
	if len(routes) > 0 {
		at, why = h.places[routes[0].indexes[0]], criteria[whyFirst(routes)].why
	}
	p, err := d.open(pairOptions{at: at, partition: at.partitions()[0].Index, choosesPorts: true})
	if err != nil {
		return "", err
	}
	defer p.free()
	return fmt.Sprintf("%v%s: %s", at.candidate(netip.Addr{}, 0, 0), p.details(), why), nil
}

func (h *handshake) list() error {
	places, err := h.driver.places(h.Local)
	h.places = shortlist(places)
	h.own = h.driver.candidates(h.places, h.Local)
	return err
}

func (h *handshake) dial(ctx context.Context) (*pendingLink, error) {
	problem := h.list()
	if err := h.Say(writeCandidates(h.own), problem); err != nil {
		return nil, err
	}
	text, err := h.Hear()
	if err != nil {
		return nil, err
	}
	if h.other, err = readCandidates(text); err != nil {
		return nil, h.Say("", err)
	}
	routes := plan(h.own, h.other, h.failedLately)
	if len(routes) == 0 {
		return nil, h.Say("", fmt.Errorf("no two ports suit each other in link layer, RoCE version, address family and partition, such as %v and %v",
			h.own[0], h.other[0]))
	}
	return h.tryRoutes(ctx, routes)
}

// tryRoutes ends in time for the listener, which gives the whole handshake its PeerTimeout.
func (h *handshake) tryRoutes(ctx context.Context, routes []route) (*pendingLink, error) {
	ctx, cancel := context.WithTimeout(ctx, h.PeerTimeout/4*3)
	defer cancel()
	for len(routes) > 0 && ctx.Err() == nil && !h.Broken() {
		if p := h.tryRoute(ctx, routes); p != nil {
			return p, nil
		}
		h.noteFailure(routes[0])
		routes = routes[1:]
		if known := slices.IndexFunc(routes, route.hasAddresses); known > 0 && timeLeft(ctx) < neighbourWait {
			routes = routes[known:]
		}
	}
	return nil, h.Say("", errors.New(cmp.Or(strings.Join(h.failures, "; "), "no time was left for a probe")))
}

// tryRoute tries the first of the routes with ever smaller MTUs, and returns nil if none works. It tries the largest twice, since
// one lost packet is no reason to lower it.
func (h *handshake) tryRoute(ctx context.Context, routes []route) *pendingLink {
	for mtu, first := maxMTU, true; ; first = false {
		p, err := h.propose(ctx, routes, mtu)
		if err == nil {
			return p
		}
		h.failures = slices.Compact(append(h.failures, err.Error()))
		lost, ok := errors.AsType[longPacketLost](err)
		if !ok || lost.mtu == minMTU || ctx.Err() != nil || h.Broken() {
			return nil
		} else if !first {
			mtu = lost.nextMTU()
		}
	}
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return max(time.Until(deadline), 0)
}

// propose makes an attempt on the first of the routes.
func (h *handshake) propose(ctx context.Context, routes []route, mtu int) (_ *pendingLink, err error) {
	r, patience := routes[0], timeLeft(ctx)
	if len(routes) > 1 { // the others get as much
		patience /= 2
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	choice := proposal{Indexes: r.indexes, Why: uint8(whyFirst(routes)), Patience: uint32(min(patience, time.Hour).Milliseconds())}
	p, err := h.open(r, choice, mtu)
	if err != nil {
		return nil, err
	}
	defer p.closeIfFailed(&err)
	if err := h.Say(encode(choice)+p.connectInfo(), nil); err != nil {
		return nil, err
	}
	info, err := h.Hear()
	if err != nil {
		return nil, err
	}
	problem := p.connect(ctx, info)
	if problem == nil {
		problem = p.probe(ctx)
	}
	if err := h.Say("", problem); err != nil {
		return nil, err
	}
	if _, err := h.Hear(); err != nil { // the probes one way have crossed, so only the length can be at fault
		return nil, longPacketLost{p.mtu, err}
	}
	return p, nil
}

func (h *handshake) answer(ctx context.Context) (*pendingLink, error) {
	text, err := h.Hear()
	if err != nil {
		return nil, err
	}
	if h.other, err = readCandidates(text); err == nil {
		err = h.list()
	}
	if err := h.Say(writeCandidates(h.own), err); err != nil {
		return nil, err
	}
	for {
		if text, err = h.Hear(); err != nil {
			return nil, err
		}
		p, err := h.consider(ctx, text)
		if err == nil || h.Broken() {
			return p, err
		}
		h.failures = append(h.failures, err.Error()[:min(len(err.Error()), 200)])
		if len(h.failures) > maxAttempts {
			return nil, errs.Protocolf("more than %d attempts at RDMA", maxAttempts)
		}
	}
}

// consider is the listener's part of an attempt.
func (h *handshake) consider(ctx context.Context, text string) (_ *pendingLink, err error) {
	choice, r, err := h.readProposal(text)
	if err != nil {
		return nil, h.Say("", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(choice.Patience)*time.Millisecond)
	defer cancel()
	p, err := h.open(r, choice, maxMTU)
	if err != nil {
		return nil, h.Say("", err)
	}
	defer p.closeIfFailed(&err)
	if err := h.Say(p.connectInfo(), p.connect(ctx, text[proposalSize:])); err != nil {
		return nil, err
	}
	if _, err := h.Hear(); err != nil {
		return nil, err
	}
	if err := h.Say("", p.probe(ctx)); err != nil {
		return nil, err
	}
	return p, nil
}

func (h *handshake) readProposal(text string) (choice proposal, r route, err error) {
	ok := decode(text, &choice)
	i, j := int(choice.Indexes[0]), int(choice.Indexes[1])
	ok = ok && i < len(h.other) && j < len(h.own)
	if ok {
		r, ok = newRoute(h.other, h.own, i, j)
	}
	if !ok {
		err = errs.Protocolf("the other end's choice of RDMA ports is malformed")
	}
	return choice, r, err
}

// open makes this end of a route.
func (h *handshake) open(r route, choice proposal, mtu int) (*pendingLink, error) {
	own, other, at := r.dialler, r.listener, choice.Indexes[0]
	if !h.Dialler {
		own, other, at = other, own, choice.Indexes[1]
	}
	o := pairOptions{at: h.places[at], partition: h.places[at].partitionIndex(r.partition), timeout: h.PeerTimeout, choosesPorts: true}
	p, err := h.driver.openPending(o, other.addr(), mtu)
	if err != nil {
		return nil, err
	}
	why := "the dialler's choice"
	if int(choice.Why) < len(criteria) {
		why = criteria[choice.Why].why
	}
	if len(h.failures) > 0 {
		why = fmt.Sprintf("the best that is left after this: %s", strings.Join(h.failures, "; "))
	}
	p.global, p.ends, p.why = own.NeedsGRH || other.NeedsGRH, fmt.Sprintf("from %v to %v, %s", own, other, r.describe()), why
	return p, nil
}

func (h *handshake) dialFirstRelease(ctx context.Context) (_ *pendingLink, err error) {
	p, err := h.openForFirstRelease()
	if err != nil {
		return nil, h.Say("", err)
	}
	defer p.closeIfFailed(&err)
	if err := h.Say(p.connectInfo(), nil); err != nil {
		return nil, err
	}
	info, err := h.Hear()
	if err != nil {
		return nil, err
	}
	problem := p.connect(ctx, info)
	if problem == nil {
		problem = p.probeEmpty(ctx)
	}
	return p, h.Say("", problem)
}

func (h *handshake) answerFirstRelease(ctx context.Context) (_ *pendingLink, err error) {
	info, err := h.Hear()
	if err != nil {
		return nil, err
	}
	p, err := h.openForFirstRelease()
	if err != nil {
		return nil, h.Say("", err)
	}
	defer p.closeIfFailed(&err)
	if err := h.Say(p.connectInfo(), p.connect(ctx, info)); err != nil {
		return nil, err
	}
	_, err = h.Hear()
	return p, err
}

// openForFirstRelease expects that end in the first partition of its table, and at its address in the handshake if on Ethernet.
func (h *handshake) openForFirstRelease() (*pendingLink, error) {
	if err := h.list(); err != nil {
		return nil, err
	}
	o := pairOptions{at: h.places[0], timeout: h.PeerTimeout}
	if key := h.driver.settings.Partition; key != 0 {
		o.partition = o.at.partitionIndex(key)
	}
	p, err := h.driver.openPending(o, h.Remote, maxMTU)
	if err == nil {
		p.global, p.ends, p.why = h.own[0].NeedsGRH, fmt.Sprint("from ", h.own[0]), "the other end's release does not exchange ports"
	}
	return p, err
}
