//go:build system

package browser

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"tidegate/test/lab"
)

// tunnel lies between the browser and the gateway, and can mistreat the requests for one path.
type tunnel struct {
	url     string
	forward http.Handler
	fault   atomic.Pointer[fault]
}

type fault struct {
	path  string
	serve http.HandlerFunc
}

func newTunnel(t *testing.T, page string) *tunnel {
	target, err := url.Parse(page)
	lab.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	tu := &tunnel{forward: proxy}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := tu.fault.Load(); f != nil && f.path == r.URL.Path {
			f.serve(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	tu.url = server.URL + "/"
	return tu
}

func (tu *tunnel) intercept(path string, serve http.HandlerFunc) { tu.fault.Store(&fault{path, serve}) }

func (tu *tunnel) mend() { tu.fault.Store(nil) }
