package weft_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

const (
	otherUser  = 54321
	otherGroup = 54322
	extraGroup = 54323
)

// asOtherUser starts a role as another user, who could not reach the test binary by its path.
func asOtherUser(t *testing.T, role, addr string) *Process {
	cmd := Command(t, role, addr)
	cmd.Path, cmd.Dir = "/proc/self/exe", "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: otherUser, Gid: otherGroup, Groups: []uint32{extraGroup}}}
	return Run(t, cmd)
}

func TestAnotherUserIsRefusedUnlessAllowed(t *testing.T) {
	needRoot(t)
	for _, c := range []struct {
		cfg  weft.Config
		want string
	}{
		{weft.Config{}, "denied"},
		{weft.Config{SocketMode: 0o666}, "denied"},
		{weft.Config{AllowUIDs: []int{otherUser + 1}, AllowGIDs: []int{otherUser}}, "denied"},
		{weft.Config{AllowUIDs: []int{otherUser}}, "ok"},
		{weft.Config{AllowGIDs: []int{otherGroup}}, "ok"},
		{weft.Config{AllowGIDs: []int{extraGroup}}, "ok"},
	} {
		for _, form := range []func() string{
			func() string { return "shm://" },
			func() string { return "shm://" + publicDir(t) + "/s" },
		} {
			asOtherUser(t, "visit", echoServer(t, &c.cfg, form())).Expect(c.want)

			// The dialler checks too: anyone can take a name first.
			addr := asOtherUser(t, "serve", form()).Line()
			Equal(t, "dialling another user", outcome(exchange(Context(t), newEndpoint(t, &c.cfg), addr)), c.want)
		}
	}
}

// listenOnce says whether args[0] is in use, and the error.
func listenOnce(args []string) {
	_, err := Must(Must(weft.Open(nil)).NewEndpoint(nil)).Listen(args[0])
	Say(fmt.Sprintf("in use %v: %v", errors.Is(err, syscall.EADDRINUSE), err))
}

func TestAnotherUsersStaleSocketIsExplained(t *testing.T) {
	needRoot(t)
	for _, c := range []struct {
		dir, socket os.FileMode
		says        string
	}{
		{0o777, 0o600, "may not connect"},
		{0o777 | os.ModeSticky, 0o666, "nobody listens"},
		{0o755, 0o666, "nobody listens"},
	} {
		dir := publicDir(t)
		staleSocket(t, dir+"/s")
		NoError(t, errors.Join(os.Chown(dir+"/s", otherUser+1, -1), os.Chmod(dir+"/s", c.socket), os.Chmod(dir, c.dir)))
		ErrorSays(t, errors.New(asOtherUser(t, "listen", "shm://"+dir+"/s").Line()), "in use true", "belongs to uid 54322", c.says, "remove the file")
	}
}

func TestSocketModeOverridesTheDefault(t *testing.T) {
	path := publicDir(t) + "/s"
	echoServer(t, &weft.Config{AllowUIDs: []int{otherUser}, SocketMode: 0o660}, "shm://"+path)
	Equal(t, "the mode", Must(os.Stat(path)).Mode().Perm(), 0o660)
}

// visitIsolated is visit from a container whose /dev/shm is full. It sees the directory args[0] as args[1].
func visitIsolated(args []string) {
	Must(0, errors.Join(unix.Mount(args[0], args[1], "", unix.MS_BIND, ""), unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k")))
	if err := os.WriteFile("/dev/shm/filler", make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) || os.Getpid() != 1 {
		panic("not isolated")
	}
	visit([]string{"shm://" + args[1] + "/s"})
}

func TestAcrossNamespacesWithAFullDevShm(t *testing.T) {
	needRoot(t)
	volume := publicDir(t)
	echoServer(t, nil, "shm://"+volume+"/s")
	cmd := Command(t, "visit isolated", volume, publicDir(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS,
	}
	probe := exec.CommandContext(t.Context(), "/bin/sh", "-c", ":")
	probe.SysProcAttr = cmd.SysProcAttr
	Need(t, probe.Run() == nil, "the right to make namespaces")
	Run(t, cmd).Expect("ok")
}

func TestAKilledPeerLeavesNothingInDevShm(t *testing.T) {
	e := newEndpoint(t, nil)
	server := Start(t, "serve", "shm://")
	p := Must(e.Dial(Context(t), server.Line()))
	NoError(t, p.Send(Context(t), 0, make([]byte, messageSize)))
	for _, file := range []string{"/proc/self/maps", fmt.Sprintf("/proc/%d/maps", server.PID())} {
		maps := string(Must(os.ReadFile(file)))
		Equal(t, file+" has a memfd", strings.Contains(maps, "/memfd:weft "), true)
		Equal(t, file+" has something in /dev/shm", strings.Contains(maps, "/dev/shm"), false)
	}
	server.Kill()
	Await(t, p.Done())
	Eventually(t, "the last mapping is gone", func() bool { return len(rings()) == 0 })
}

// listDescriptors says which descriptors this process has inherited, and how many links it maps.
func listDescriptors([]string) {
	var inherited []string
	for fd := 3; fd < 1024; fd++ {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			inherited = append(inherited, Must(os.Readlink(fmt.Sprint("/proc/self/fd/", fd))))
		}
	}
	Say(fmt.Sprint(inherited, len(rings())))
}

func TestChildrenInheritNothing(t *testing.T) {
	baseline := Start(t, "descriptors").Line() // whatever this process inherited itself
	addr, e := echoServer(t, nil, "shm://"+publicDir(t)+"/s"), newEndpoint(t, nil)
	ctx, stop := context.WithCancel(Context(t))
	defer stop()
	churn := Go(func() (err error) { // so that some children start in the middle of a handshake
		for err == nil {
			var p *weft.Peer
			if p, err = e.Dial(ctx, addr); err == nil {
				err = p.Close()
			}
		}
		return err
	})
	Must(e.Dial(ctx, addr))
	for range 20 {
		Start(t, "descriptors").Expect(baseline)
	}
	stop()
	ErrorIs(t, Await(t, churn), context.Canceled)
}
