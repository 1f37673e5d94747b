//go:build linux

package main

import (
	"bytes"

	"github.com/weft/weft/rpc"
)

// The messages of a call follow from its name and their places in it, so both ends can check every byte.
const (
	requestPlace = iota
	replyPlace
	firstStreamPlace
)

func (w *worker) newCallName() itemName { return itemName{*incarnation, w.items.Add(1)} }

// message returns the message at a place of the call. Its header starts with the name.
func (n itemName) message(place uint64) rpc.Message {
	d := newDice(n.producer, n.number, place)
	m := rpc.Message{Header: d.seal(n.producer, n.number, longest/32), Body: make([]byte, d.size(longest))}
	d.fill(m.Body)
	return m
}

func (n itemName) verify(place uint64, got rpc.Message) error {
	if want := n.message(place); !bytes.Equal(got.Header, want.Header) || !bytes.Equal(got.Body, want.Body) {
		return corrupt("message %d of the call %+v differs: it has %d and %d bytes, and %d and %d were sent",
			place, n, len(got.Header), len(got.Body), len(want.Header), len(want.Body))
	}
	return nil
}

// failure returns the code with which the call's handler fails, or 0.
func (n itemName) failure() rpc.Code {
	if n.number%16 != 0 {
		return 0
	}
	return rpc.Code(1000 + n.number%1000)
}

// arrive tells the ledger that a handler has seen the call that a sealed payload names.
func arrive(payload []byte) itemName {
	producer, number, err := unseal(payload)
	check(err)
	report("handlers got", producer, number, 1)
	return itemName{producer, number}
}
