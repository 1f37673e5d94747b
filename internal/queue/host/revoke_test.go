package host

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// elapse moves the queue's hold timers toward their ends, and rings its alarm. It needs mu to be free.
func (q *store) elapse(d time.Duration) {
	q.host.mu.Lock()
	for t := range q.timers.all {
		t.due -= d
	}
	q.host.mu.Unlock()
	q.onAlarm()
}

func (c *client) extend(hold uint64) error {
	_, err := c.ask(requestOf(codec.OpExtend, 0, hold))
	return err
}

func evictRequest(handle uint64, client string) []byte {
	request := requestOf(codec.OpEvict, handle)
	request.Bytes([]byte(client))
	return request
}

func TestAHoldExpiresUnlessItIsExtended(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q := c.create("q", codec.Settings{MaxHold: time.Hour})
	extended, left, store := c.hold(q), c.hold(q), c.host.queues["q"]
	store.elapse(40 * time.Minute)
	testenv.NoError(t, c.extend(extended))
	testenv.Equal(t, "the items back before the limit", c.status(q).Depth, 0)
	store.elapse(40 * time.Minute)
	s := c.status(q)
	testenv.Equal(t, "depth, expiries, held and expired", fmt.Sprint(s.Depth, s.HoldsExpired, s.Holders[0].Items, s.Holders[0].Expired), "1 1 1 1")

	testenv.ErrorIs(t, c.extend(left), codec.ErrHoldExpired)
	_, err := c.ask(inlinePut(q, left, nil))
	testenv.ErrorIs(t, err, codec.ErrHoldExpired)
	again, deliveries := c.tryGet(q)
	testenv.Equal(t, "the deliveries", deliveries, 2)
	testenv.ErrorIs(t, c.release(codec.Acknowledged, left), codec.ErrHoldExpired)
	testenv.Equal(t, "what the late acknowledgement has removed", c.status(q).Acks, 0)
	testenv.NoError(t, c.release(codec.Acknowledged, extended, again))
	testenv.Equal(t, "timers and holders", store.timers.len+len(c.status(q).Holders), 0)
}

func TestTheMemoryOfARevokedItemStaysItsOldHolders(t *testing.T) {
	for name, release := range map[string]func(old *client, handle, hold uint64){
		"a late ack":     func(old *client, _, hold uint64) { _ = old.release(codec.Acknowledged, hold) },
		"a closed queue": func(old *client, handle, _ uint64) { old.command(codec.OpDetach, handle) },
		"a lost client":  func(old *client, _, _ uint64) { old.Close() },
	} {
		for _, evict := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", evicted ", evict), func(t *testing.T) {
				c := connect(newHost(t, Config{}))
				q, old := c.create("q", codec.Settings{MaxHold: time.Hour, PoolBytes: alignment}), connect(c.host)
				c.putBuffer(q, c.take(q, alignment))
				handle := testenv.Must(old.attach("q"))
				hold, _ := old.tryGet(handle)
				if evict {
					testenv.Must(c.ask(evictRequest(q, old.id)))
				} else {
					c.host.queues["q"].elapse(time.Hour)
				}
				again, _ := c.tryGet(q)
				testenv.NoError(t, c.release(codec.Acknowledged, again))
				_, err := old.ask(pooledPut(testenv.Must(old.attach("q")), 0, hold, 1))
				testenv.ErrorIs(t, err, codec.ErrNotHeld)
				testenv.Equal(t, "the free bytes", c.status(q).PoolFree, 0)
				release(old, handle, hold)
				testenv.Equal(t, "the free bytes and ended handles", [2]int{c.status(q).PoolFree, len(old.orphans)}, [2]int{alignment, 0})
			})
		}
	}
}

func TestAnItemThatExpiresTooOftenIsADeadLetter(t *testing.T) {
	c := connect(newHost(t, Config{}))
	dead := c.create("dead", codec.Settings{})
	c.hold(c.create("q", codec.Settings{MaxHold: time.Hour, MaxDeliveries: 1, DeadLetterID: dead}))
	c.host.queues["q"].elapse(time.Hour)
	testenv.Equal(t, "the dead letters", c.status(dead).Depth, 1)
}

func TestAHoldDoesNotExpireWhileItsForwardWaitsForRoom(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, full := c.create("q", codec.Settings{MaxHold: time.Hour}), c.create("full", codec.Settings{MaxItems: 1})
	c.put(full, "x")
	c.park(inlinePut(full, c.hold(q), nil))
	c.host.queues["q"].elapse(2 * time.Hour)
	testenv.Equal(t, "expiries while it waits", c.status(q).HoldsExpired, 0)
	c.send(c.lastParked, codec.CancelRequest)
	c.host.queues["q"].elapse(time.Hour)
	testenv.Equal(t, "expiries once it has been cancelled", c.status(q).HoldsExpired, 1)
}

func TestEvictionEndsOnlyThatClientsUseOfThatQueue(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, full := c.create("q", codec.Settings{}), c.create("full", codec.Settings{MaxItems: 1})
	c.put(full, "x")
	old := connect(c.host)
	handle, toFull := testenv.Must(old.attach("q")), testenv.Must(old.attach("full"))
	kept, lost := c.hold(q), old.hold(handle)
	waiting := []*Call{old.park(inlinePut(toFull, lost, nil)), old.park(requestOf(codec.OpGet, handle, codec.Flagged(true, 1)))}
	testenv.Must(c.ask(evictRequest(q, old.id)))

	for _, k := range append(waiting, old.send(1, requestOf(codec.OpStatus, handle))) {
		_, err := k.outcome()
		testenv.ErrorIs(t, err, codec.ErrEvicted)
	}
	s := c.status(q)
	testenv.Equal(t, "depth, clients and holders", fmt.Sprint(s.Depth, s.Clients, len(s.Holders), s.Holders[0].Client), "1 1 1"+c.id)
	testenv.Equal(t, "its other queue's clients", old.status(toFull).Clients, 2)
	testenv.NoError(t, c.release(codec.Acknowledged, kept))
	_, err := c.ask(evictRequest(q, old.id))
	testenv.ErrorIs(t, err, codec.ErrNotFound)
}

func TestAStatusWithManyHoldersAndRoutesFitsInAReply(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q := c.create("q", codec.Settings{})
	var holders []*client
	for range 2 * codec.MaxHolders {
		holder, request := connect(c.host), requestOf(codec.OpSetName, 0)
		request.Bytes([]byte(strings.Repeat("<", codec.MaxName))) // JSON takes six bytes for each
		testenv.Must(holder.ask(request))
		holder.holds.slots[uint32(holder.hold(testenv.Must(holder.attach("q"))))-1].since -= time.Duration(len(holders)) * time.Hour
		holders = append(holders, holder)
	}
	for i := range codec.MaxRoutes {
		c.command(codec.OpBind, q, c.create(fmt.Sprintf("%0*d", codec.MaxName, i), codec.Settings{}))
	}
	s := c.status(q)
	testenv.Equal(t, "the first holder", s.Holders[0].Client, holders[len(holders)-1].id)
	request := requestOf(codec.OpList, 0)
	request.Bytes([]byte("p"))
	listed := testenv.Must(c.ask(request))
	testenv.Equal(t, "a page of the list has it", listed.More() && len(listed.Data) <= codec.MaxMessage, true)
}

func TestAnExpiredItemDoesNotGoToTheWaitingGetsOfItsOldHolder(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q, stopped := c.create("q", codec.Settings{MaxHold: time.Hour}), connect(c.host)
	stopped.hold(testenv.Must(stopped.attach("q")))
	get := func(c *client, handle uint64) *Call {
		return c.park(append(requestOf(codec.OpGet, handle, codec.Flagged(true, 1)), codec.GetRepeats))
	}
	first, second := get(stopped, testenv.Must(stopped.attach("q"))), get(c, q)
	c.host.queues["q"].elapse(time.Hour)
	_, err := first.outcome()
	testenv.ErrorIs(t, err, codec.ErrEmpty)
	testenv.Must(second.outcome())
}

func TestAHoldDoesNotExpireWhileItsReplacementWaitsForABuffer(t *testing.T) {
	c := connect(newHost(t, Config{}))
	q := c.create("q", codec.Settings{MaxHold: time.Hour, PoolBytes: alignment})
	c.take(q, alignment)
	c.park(requestOf(codec.OpTake, q, codec.Flagged(true, alignment), codec.Flagged(true, c.hold(q))))
	c.host.queues["q"].elapse(2 * time.Hour)
	testenv.Equal(t, "expiries while it waits", c.status(q).HoldsExpired, 0)
}
