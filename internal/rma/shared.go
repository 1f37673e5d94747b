package rma

import (
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/wire"
)

func (l *Link[P]) Locate([]byte) (wire.Place, bool)        { return wire.Place{}, false }
func (l *Link[P]) Resolve(wire.Place, uint64) conn.Mapping { return conn.Mapping{} }
func (l *Link[P]) Lend([]byte) conn.Loan                   { return nil }
