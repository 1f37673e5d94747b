package rpc_test

import "testing"

func TestACallGetsItsReply(t *testing.T) {
	inEveryWorld(t, func(w *world) { expectEcho(w, w.client, 64) })
}
