package manager

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/manager/admin"
	"github.com/weft/weft/internal/subnet/manager/lids"
)

// A knownBroadcast is the last that is known of IPoIB's broadcast group. No device holds its settings, so a manager asks
// each master for them while it can, and keeps them in a file.
type knownBroadcast struct {
	admin.Broadcast
	source    string // for the log
	masterLID uint16 // of the master that had them; 0 for the defaults
}

// savedBroadcast is the form of the file.
type savedBroadcast struct {
	Version int `json:"version"`
	admin.Broadcast
	MasterLID uint16 `json:"master_lid"`
}

const broadcastVersion = 1

func (c *Config) broadcastFile() string { return c.LIDFile + ".ipoib" }

func loadBroadcast(path string) (knownBroadcast, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return knownBroadcast{Broadcast: admin.DefaultBroadcast, source: "the defaults"}, nil
	} else if err != nil {
		return knownBroadcast{}, err
	}
	var saved savedBroadcast
	err = json.Unmarshal(text, &saved)
	if err == nil && saved.Version != broadcastVersion {
		err = fmt.Errorf("its version is %d, and only %d is known", saved.Version, broadcastVersion)
	}
	if err = cmp.Or(err, saved.Check()); err != nil {
		return knownBroadcast{}, fmt.Errorf("%s: %w", path, err)
	}
	return knownBroadcast{saved.Broadcast, path, saved.MasterLID}, nil
}

// rememberBroadcast reports whether b is news.
func (p *pass) rememberBroadcast(b knownBroadcast) bool {
	if b == p.broadcast {
		return false
	}
	p.broadcast = b
	if p.dry {
		return true
	}
	text, _ := json.Marshal(savedBroadcast{broadcastVersion, b.Broadcast, b.masterLID}) // numbers that have been checked cannot fail
	if err := lids.ReplaceFile(p.cfg.broadcastFile(), append(text, '\n')); err != nil {
		p.cfg.Log.Warn("a restart will not know IPoIB's broadcast group", "file", p.cfg.broadcastFile(), "err", err)
	}
	return true
}

// A queryPort is the port as the client sees it, so that the client can make an admin.BroadcastQuery.
type queryPort struct {
	mad.Port
	pool *mad.Pool
}

func (p *queryPort) Send(d mad.Datagram, timeout time.Duration) error {
	admin.CompleteBroadcastQuery(d.Bytes())
	inner, err := p.pool.Wrap(p.Port, d.Address(), d.Bytes())
	if err != nil {
		return err
	}
	return errors.Join(p.Port.Send(inner, timeout), p.pool.Put(inner))
}

// learnBroadcast asks the master that has configured the local port, if that is another manager.
func (p *pass) learnBroadcast() {
	var local portInfo
	var query admin.BroadcastQuery
	err := p.client.Get(p.ctx, mad.Address{}, &request{attribute: portInfoID, reply: local[:]}, 0)
	lid := local.managerLID()
	if err != nil || lid == 0 || lid == local.lid() {
		return
	}
	err = p.client.Get(p.ctx, mad.ByLID(lid), &query, 0)
	b, invalid := query.Result()
	if err = cmp.Or(err, invalid); err != nil {
		p.cfg.Log.Debug("the master does not tell of IPoIB's broadcast group", "err", err)
	} else if p.rememberBroadcast(knownBroadcast{b, fmt.Sprint("the master at LID ", lid), lid}) && !p.dry {
		p.cfg.Log.Info("noting the master's IPoIB broadcast group", "group", b.String())
	}
}

// chooseBroadcast returns the group that this manager is to offer on s, and how the hosts may suffer from that choice.
// It comes before anything is written to s.
func (m *Manager) chooseBroadcast(s *subnet) (b admin.Broadcast, warnings []string) {
	known := m.broadcast
	b = known.Broadcast
	b.MTU, b.Gbps = cmp.Or(m.cfg.BroadcastMTU, b.MTU), cmp.Or(m.cfg.BroadcastGbps, b.Gbps)
	if int(b.MLID) >= firstMulticastLID+s.multicastRoom() {
		b.MLID = firstMulticastLID
	}
	if slices.ContainsFunc(s.stations, known.isUnknownAt) {
		warnings = append(warnings, "may change: the settings under the last master are not known; --ipoib-mtu and --ipoib-rate set them")
	}
	if b != known.Broadcast && known.masterLID != 0 {
		warnings = append(warnings, fmt.Sprintf("changes from %v to %v", known.Broadcast, b))
	}
	if unfit := slices.DeleteFunc(slices.Clone(s.stations), func(st *station) bool { return st.canJoin(b) }); len(unfit) > 0 {
		warnings = append(warnings, fmt.Sprintf("has a greater MTU or rate than the links of some hosts, which cannot join it: %d, such as %v; --ipoib-mtu and --ipoib-rate lower them", len(unfit), unfit[0]))
	}
	return b, warnings
}

// isUnknownAt reports whether st is a host that is at work under a master whose group is not this one.
func (k knownBroadcast) isUnknownAt(st *station) bool {
	return st.isHost() && st.own().info.state() == ib.Active && st.own().info.managerLID() != k.masterLID
}

func (st *station) canJoin(b admin.Broadcast) bool {
	at := st.own()
	return !st.isHost() || at.peer == nil || admin.MTUBytes(at.info.commonMTU(&at.peer.info)) >= b.MTU && (at.gbps == 0 || at.gbps >= b.Gbps)
}

// offerBroadcast gives the administrator its broadcast group, when this manager becomes the master.
func (p *pass) offerBroadcast(s *subnet) {
	b, warnings := p.chooseBroadcast(s)
	p.cfg.Log.Info("offering IPoIB's broadcast group", "group", b.String(), "based_on", p.broadcast.source)
	for _, warning := range warnings {
		p.cfg.Log.Warn("IPoIB's broadcast group " + warning)
	}
	p.rememberBroadcast(knownBroadcast{b, "this manager's last time as the master", s.local.lid})
	p.admin.SetBroadcast(b)
}
