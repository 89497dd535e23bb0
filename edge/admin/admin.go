// Package admin is the Unix socket in the state directory, over which the
// command line talks HTTP to the running daemon.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"syscall"

	"tidegate/edge/command"
	"tidegate/internal/clock"
)

// ErrNotRunning means that no daemon is using the state directory.
var ErrNotRunning = errors.New("tidegate is not running")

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

// Client talks to the daemon that uses a state directory.
type Client struct{ StateDir string }

// Listening reports whether a daemon is there.
func (c Client) Listening() bool {
	conn, err := c.dial(context.Background())
	return err == nil && conn.Close() == nil
}

func (c Client) dial(ctx context.Context) (net.Conn, error) {
	conn, err := atSocket(c.StateDir, func(path string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", path)
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return dialAbstract(ctx, c.StateDir)
	}
	return conn, err
}

// Call runs a command and decodes its result. A failed one returns a *command.Error.
func (c Client) Call(ctx context.Context, method string, params, result any) error {
	request, err := command.NewRequest(method, params)
	if err != nil {
		return err
	}
	request.Expires = clock.Now().Unix + command.Deadline.Milliseconds() // in case the daemon is suspended
	data, _ := json.Marshal(request)
	body, err := c.request(ctx, http.MethodPost, "/rpc", bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer body.Close()
	var response command.Response
	if err := json.NewDecoder(body).Decode(&response); err != nil {
		return fmt.Errorf("read the daemon's answer: %w", err)
	}
	return response.Decode(result)
}

// Get returns the body of a page, which may be an endless stream.
func (c Client) Get(ctx context.Context, pathAndQuery string) (io.ReadCloser, error) {
	return c.request(ctx, http.MethodGet, pathAndQuery, nil)
}

func (c Client) request(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	conn, err := c.dial(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w with state_dir %s", ErrNotRunning, c.StateDir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("no permission to reach the daemon in %s; try again with sudo", c.StateDir)
	case err != nil:
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://tidegate"+path, body)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("ask the daemon: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, errors.New(string(bytes.TrimSpace(text)))
	}
	return response.Body, nil
}
