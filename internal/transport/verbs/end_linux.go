//go:build amd64 || arm64

package verbs

import (
	"cmp"
	"context"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

// A pair ends in two steps. A failure destroys its queue pair, and Close, after lingering, frees all the rest.

func (p *pair) checkTether() {
	if p.cause == nil && p.tether >= 0 && sys.PollNow([]unix.PollFd{{Fd: int32(p.tether), Events: unix.POLLRDHUP}}) {
		p.fail(io.EOF)
	}
}

// startFailing is fail for a caller without the lock.
func (p *pair) startFailing(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fail(cause)
}

// fail starts to destroy the queue pair. It does nothing for a nil cause, or a second time. What has arrived can still be read.
func (p *pair) fail(cause error) {
	if cause != nil && p.cause == nil {
		p.cause = cause
		go p.destroy()
	}
}

func (p *pair) destroy() {
	if p.qp != nil {
		if !p.inbox.receiver.shared {
			p.inbox.receiver.stop()
		}
		p.qp.Halt()
		p.group.drain() // closing may drop the completions
		p.domain.FreeWindows()
		p.qp.Close()
		p.group.remove(p.qp.Number, &p.inbox)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.collect()
	p.err = p.cause
	if p.tether >= 0 {
		sys.Hangup(p.tether) // for the other end
	}
	p.inbox.ring()
	close(p.destroyed)
}

// awaitArrival waits until the other end's device has acknowledged all that was sent. It is for a pair that nobody else uses.
func (p *pair) awaitArrival(ctx context.Context) error {
	tetherChecks := time.NewTicker(20 * time.Millisecond)
	defer tetherChecks.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.checkTether(); !p.arrived() && p.err == nil && ctx.Err() == nil; p.checkTether() {
		p.arm()
		if p.work.retired == p.work.queued {
			break
		}
		p.mu.Unlock()
		select {
		case <-p.inbox.wake:
		case <-tetherChecks.C:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	if p.work.retired == p.work.queued {
		return nil
	}
	return cmp.Or(p.err, ctx.Err())
}

// linger lets the last packets of a closed link arrive, which a kernel would do for a socket.
func (p *pair) linger() {
	ctx, cancel := context.WithTimeout(context.Background(), p.patience())
	defer cancel()
	_ = p.awaitArrival(ctx) // the other end tells a goodbye that is missing
}

func (p *pair) free() {
	p.startFailing(net.ErrClosed)
	<-p.destroyed
	p.background.Wait()
	p.mu.Lock()
	p.watchdog.stop()
	p.mu.Unlock()
	p.readKeys.abandon()
	p.windows.awaitClosed()
	p.releaseReceives()
	p.buffers.free()
	if p.domain != nil {
		p.domain.Close()
	}
	if p.group != nil {
		p.device.leaveGroup(p.group)
	}
	p.inbox.setEventfd(-1)
	for _, fd := range []int{p.tether, p.doorbell} {
		if fd >= 0 {
			sys.CloseFD(fd)
		}
	}
	p.driver.release(p)
	close(p.freed)
}

// releaseReceives gives back the shared buffers whose packets were never read.
func (p *pair) releaseReceives() {
	if r := p.inbox.receiver; r == nil || !r.shared {
		return
	}
	for p.hasPackets() {
		p.nextPacket()
		p.endPacket()
	}
	_ = p.inbox.receiver.flush() // the pairs that are left report it
	p.group.shared.unreserve(p.in.slots)
	if p.inbox.bufferRefused {
		p.driver.stopSharingReceives(p.device)
	}
}
