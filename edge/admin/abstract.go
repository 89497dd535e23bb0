package admin

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A state directory that is full or read-only cannot hold the socket. The daemon then
// listens at an abstract address, which needs no file. Such an address has no
// permissions, so each end checks who the other is.

func abstractAddress(stateDir string) (address *net.UnixAddr, owner uint32, _ error) {
	var dir unix.Stat_t
	if err := unix.Stat(stateDir, &dir); err != nil {
		return nil, 0, &fs.PathError{Op: "stat", Path: stateDir, Err: err}
	}
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@tidegate-%x-%x", dir.Dev, dir.Ino)}, dir.Uid, nil
}

// trusted reports whether a user is root, our own or the owner of the state directory.
func trusted(user, owner uint32) bool {
	return user == 0 || user == owner || int64(user) == int64(os.Geteuid())
}

func peerIsTrusted(conn *net.UnixConn, owner uint32) (ok bool) {
	socket, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = socket.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		ok = err == nil && trusted(peer.Uid, owner)
	})
	return ok
}

type abstractListener struct {
	*net.UnixListener
	owner uint32
}

func listenAbstract(stateDir string) (net.Listener, error) {
	address, owner, err := abstractAddress(stateDir)
	if err != nil {
		return nil, err
	}
	l, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, err
	}
	return abstractListener{l, owner}, nil
}

func (l abstractListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if peerIsTrusted(conn, l.owner) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

func dialAbstract(ctx context.Context, stateDir string) (net.Conn, error) {
	address, owner, err := abstractAddress(stateDir)
	if err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{}).DialUnix(ctx, "unix", nil, address)
	if err != nil {
		return nil, err
	}
	if !peerIsTrusted(conn, owner) {
		_ = conn.Close()
		return nil, fs.ErrNotExist // whoever listens is not the daemon
	}
	return conn, nil
}
