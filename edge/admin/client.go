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
	"syscall"

	"tidegate/edge/command"
	"tidegate/internal/clock"
)

// ErrNotRunning means that no daemon is using the state directory.
var ErrNotRunning = errors.New("tidegate is not running")

// errNoAnswer means that the daemon was reached, and may have acted.
var errNoAnswer = errors.New("no answer came from the daemon")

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
	response, err := c.send(ctx, data)
	if described, _ := command.Lookup(method); described.Changes && errors.Is(err, errNoAnswer) {
		return command.Errorf(command.OutcomeUnknown, "outcome unknown: %v; check what has happened before you repeat the command", err)
	}
	if err != nil {
		return err
	}
	return response.Decode(result)
}

func (c Client) send(ctx context.Context, request []byte) (response command.Response, _ error) {
	body, err := c.request(ctx, http.MethodPost, "/rpc", bytes.NewReader(request))
	if err != nil {
		return response, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&response); err != nil {
		return response, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	return response, nil
}

// Get returns the body of a page, which may be an endless stream.
func (c Client) Get(ctx context.Context, pathAndQuery string) (io.ReadCloser, error) {
	return c.request(ctx, http.MethodGet, pathAndQuery, nil)
}

// Post sends a body of any size, and returns that of the answer.
func (c Client) Post(ctx context.Context, pathAndQuery string, body io.Reader) (io.ReadCloser, error) {
	return c.request(ctx, http.MethodPost, pathAndQuery, body)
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
		return nil, fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, errors.New(string(bytes.TrimSpace(text)))
	}
	return response.Body, nil
}
