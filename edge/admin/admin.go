// Package admin is the Unix socket in the state directory, over which the
// command line talks HTTP to the running daemon.
package admin

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"

	"tidegate/edge/command"
)

// atSocket calls use with a short path to the socket, since an address holds only 108 bytes.
func atSocket[T any](stateDir string, use func(path string) (T, error)) (result T, _ error) {
	dir, err := os.Open(stateDir)
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/admin.sock", dir.Fd()))
}

// Listen replaces the socket. The caller holds the state directory's lock.
func Listen(stateDir string) (net.Listener, error) {
	if l, err := listenInDir(stateDir); err == nil {
		return l, nil
	}
	return listenAbstract(stateDir)
}

func listenInDir(stateDir string) (net.Listener, error) {
	return atSocket(stateDir, func(path string) (net.Listener, error) {
		_ = os.Remove(path)
		l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		l.SetUnlinkOnClose(false)
		return l, os.Chmod(path, 0o600)
	})
}

// Commands returns the handler for Client.Call.
func Commands(service *command.Service) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request command.Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, command.MaxRequest)).Decode(&request); err != nil {
			request.Invalid = command.Errorf(command.BadRequest, "%v", err)
		}
		_, _ = w.Write(service.Do(r.Context(), command.Local, request).JSON())
	}
}
