package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

type jsonReader struct {
	*stream
	*builder[ib.GUID]
	// The members of an object can come in any order, so whatever refers to a port waits until all nodes are read.
	refs []pendingRef

	// These are reused for every port.
	fields     jsonPort
	counters   map[ib.Counter]uint64
	portFields members
}

type pendingRef struct {
	line int
	to   render.Ref
	set  func(*ib.Fabric, *ib.Port)
}

func readJSON(in io.Reader, line int) (*ib.Fabric, error) {
	r := &jsonReader{stream: newStream(in, line), builder: newBuilder[ib.GUID]()}
	r.portFields = fieldsOf(&r.fields)
	r.portFields["counters"] = &r.counters
	if err := r.readFabric(); err != nil {
		return nil, r.withKnownFormats(err)
	}
	f, err := r.finish()
	if err != nil {
		return nil, err
	}
	for _, ref := range r.refs {
		p, err := r.port(ref.to.Node, ref.to.Port)
		if err != nil {
			return nil, atLine(ref.line, fmt.Errorf("this refers to %w", err))
		}
		ref.set(f, p)
	}
	return f, nil
}

// withKnownFormats names the formats that work in an error, unless the file has shown itself to be in this one.
func (r *jsonReader) withKnownFormats(err error) error {
	cause, ok := errors.AsType[lineError](err)
	if !ok || len(r.fabric.Nodes) > 0 {
		return err
	}
	return lineError{cause.line, fmt.Errorf("%w; %s", cause.err, knownFormats)}
}

func (r *jsonReader) readFabric() error {
	var j jsonFabric
	line, err := r.object(members{
		"version": func() error {
			if err := r.value("version", &j.Version); err != nil || j.Version == version {
				return err
			}
			err := fmt.Errorf("the file has version %d of the format, and this weft reads version %d", j.Version, version)
			return atLine(r.line(), err)
		},
		"time": (*jsonTime)(&r.fabric.Time),
		"local": func() error {
			if err := r.value("local", &j.Local); err != nil {
				return err
			}
			return r.refer(r.line(), j.Local, func(f *ib.Fabric, p *ib.Port) { f.Local = p })
		},
		"nodes":    r.list(r.readNode),
		"managers": r.list(r.readManager),
		"problems": r.list(r.readProblem),
	})
	if err != nil {
		return err
	}
	switch {
	case j.Version == 0:
		return atLine(line, errors.New(`there is no "version"`))
	case len(r.fabric.Nodes) == 0:
		return atLine(line, errors.New("the file has no nodes"))
	}
	return r.end()
}

func (r *jsonReader) refer(line int, to *render.Ref, set func(*ib.Fabric, *ib.Port)) error {
	if to != nil {
		r.refs = append(r.refs, pendingRef{line, *to, set})
	}
	return atLine(line, r.grow(1))
}

func (r *jsonReader) readNode() error {
	var (
		j     jsonNode
		n     = new(ib.Node)
		ports []*ib.Port
		lines []int
	)
	m := fieldsOf(&j)
	m["ports"] = r.list(func() error {
		if len(ports) > maxPort {
			return atLine(r.line(), fmt.Errorf("a node has up to %d ports", maxPort))
		}
		p, line, err := r.readPort(n)
		ports, lines = append(ports, p), append(lines, line)
		return err
	})
	line, err := r.object(m)
	if err != nil {
		return err
	}
	if j.GUID == nil {
		return atLine(line, errors.New(`this node has no "guid"`))
	}
	*n = ib.Node{
		GUID: *j.GUID, SystemGUID: j.SystemGUID, Type: j.Type, Description: cmp.Or(string(j.DescriptionHex), j.Description),
		VendorID: j.VendorID, DeviceID: j.DeviceID, NumPorts: j.NumPorts,
	}
	if err := r.addNode(line, n.GUID, n); err != nil {
		return atLine(line, err)
	}
	for i, p := range ports {
		if err := r.addPort(p); err != nil {
			return atLine(lines[i], err)
		}
	}
	return nil
}

func (r *jsonReader) readPort(n *ib.Node) (p *ib.Port, line int, err error) {
	r.fields = jsonPort{Number: -1}
	clear(r.counters)
	if line, err = r.object(r.portFields); err != nil {
		return nil, 0, err
	}
	j := &r.fields
	if j.Number == -1 {
		return nil, 0, atLine(line, errors.New(`this port has no "number"`))
	}
	p = &ib.Port{
		Node: n, Number: j.Number, GUID: j.GUID, LID: j.LID, LMC: j.LMC, State: j.State, Physical: j.Physical,
		Width: j.Width, SupportedWidths: j.SupportedWidths, EnabledWidths: j.EnabledWidths,
		Speed: j.Speed, SupportedSpeeds: j.SupportedSpeeds, EnabledSpeeds: j.EnabledSpeeds,
		PKeys: convertKeys[uint16](j.PKeys),
	}
	if j.Peer != nil {
		r.cables = append(r.cables, cable[ib.GUID]{line, p, j.Peer.Node, j.Peer.Port})
	}
	p.Counters, err = readings(r.counters, j.Saturated)
	return p, line, atLine(line, err)
}

func (r *jsonReader) readManager() error {
	var j jsonManager
	line, err := r.object(fieldsOf(&j))
	if err != nil {
		return err
	}
	if j.At == nil {
		return atLine(line, errors.New(`this manager has no "at"`))
	}
	i := len(r.fabric.Managers)
	r.fabric.Managers = append(r.fabric.Managers, ib.Manager{Master: j.Master, Priority: j.Priority})
	return r.refer(line, j.At, func(f *ib.Fabric, p *ib.Port) { f.Managers[i].Port = p })
}

func (r *jsonReader) readProblem() error {
	var j jsonProblem
	line, err := r.object(fieldsOf(&j))
	if err != nil {
		return err
	}
	i := len(r.fabric.Problems)
	r.fabric.Problems = append(r.fabric.Problems, ib.Problem{Err: savedError{cmp.Or(string(j.ErrorHex), j.Error), j.DuplicateGUID}})
	return r.refer(line, j.At, func(f *ib.Fabric, p *ib.Port) { f.Problems[i].Port = p })
}
