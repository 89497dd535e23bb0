package update

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tidegate/edge/command"
	"tidegate/edge/service/update/release"
	"tidegate/test/lab"
)

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data)
	lab.Must(t, w.Close())
	return packed.Bytes()
}

// webServer serves a folder over HTTPS, behind a redirect, and counts what it sends.
type webServer struct {
	*httptest.Server

	mu    sync.Mutex
	dir   string
	sent  map[string]int // by file
	limit int            // the bytes of one file after which it hangs up; 0 for none
}

func newWebServer(t *testing.T, ca *lab.Authority) *webServer {
	s := &webServer{sent: map[string]int{}}
	pair, err := tls.LoadX509KeyPair(ca.Issue("web"))
	lab.Must(t, err)
	s.Server = httptest.NewUnstartedServer(s)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *webServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, moved := strings.CutPrefix(r.URL.Path, "/moved/")
	if !moved {
		http.Redirect(w, r, "/moved"+r.URL.Path, http.StatusFound)
		return
	}
	s.mu.Lock()
	path := filepath.Join(s.dir, name)
	s.mu.Unlock()
	http.ServeFile(countingWriter{ResponseWriter: w, server: s, name: name}, r, path)
}

func (s *webServer) serve(dir string, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dir = dir
	s.limit = limit
}

func (s *webServer) sentOf(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent[name]
}

type countingWriter struct {
	http.ResponseWriter
	server *webServer
	name   string
}

func (w countingWriter) Write(p []byte) (int, error) {
	s := w.server
	s.mu.Lock()
	cut := s.limit > 0 && s.sent[w.name] >= s.limit
	if !cut {
		s.sent[w.name] += len(p)
	}
	s.mu.Unlock()
	if cut {
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}

func (s *site) install(params map[string]any) {
	s.t.Helper()
	if response := s.cloud.Call("update.install", params); response.Error != nil {
		s.t.Fatal(response.Error)
	}
}

func TestADownloadFallsBackFromABadPatchAndResumes(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	web := newWebServer(t, ca)
	s := newMQTTSite(t, "ca_file: "+ca.File)
	path := s.Release(next)
	name := filepath.Base(path)
	packed := gzipped(t, read(t, path))
	lab.Must(t, os.WriteFile(path+".gz", packed, 0o644))
	patch := release.PatchSuffix(fmt.Sprintf("%x", sha256.Sum256(read(t, s.Program))))
	lab.Must(t, os.WriteFile(path+patch, []byte("BSDIFF40 and then nothing that makes sense"), 0o644))
	web.serve(s.Publisher.Dir, len(packed)/2)

	t.Log("what cannot work ends at once")
	if response := s.cloud.Call("update.install", map[string]any{"url": "http://127.0.0.1/x"}); response.Error == nil {
		t.Error("plain HTTP was taken")
	}
	s.install(map[string]any{"url": web.URL + "/missing"})
	s.awaitEvent("failed", "404")
	lab.Must(t, os.WriteFile(filepath.Join(s.Publisher.Dir, "unsigned"), packed, 0o644))
	s.install(map[string]any{"url": web.URL + "/unsigned"})
	s.awaitEvent("failed", "not signed")
	if sent := web.sentOf("unsigned"); sent > release.MaxSignature {
		t.Errorf("%d bytes of an unsigned file were fetched", sent)
	}

	t.Log("the link fails half-way, and then the daemon dies")
	s.install(map[string]any{"url": web.URL + "/" + name + "?token=hush"})
	s.cloud.Await("progress", func(r lab.Record) bool { return r.Type == "update" && r.Values["bytes"].Int() > 0 })
	lab.Eventually(t, "the download to wait", func() bool {
		_, u := s.UpdateState()
		return u.Reason != "" && u.Bytes > 0
	})
	if output, _ := s.CLI("status"); !strings.Contains(output, "downloading, ") {
		t.Error(output)
	}
	if received := s.Snapshot().Uplinks[0].Received; received < int64(len(packed)/3) {
		t.Errorf("only %d bytes were counted", received)
	}
	s.install(map[string]any{"url": web.URL + "/" + name + "?token=hush"}) // a repeat keeps what has been fetched
	s.Kill()
	web.serve(s.Publisher.Dir, 0)
	s.AwaitUpdate(next, "accepted")
	if web.sentOf(name+patch) == 0 || web.sentOf(name) > 0 || web.sentOf(name+".gz") > len(packed)*11/10 {
		t.Errorf("for a file of %d bytes, the server sent %v", len(packed), web.sent)
	}
	if text := fmt.Sprint(s.cloud.Records(), s.Output()); strings.Contains(text, "hush") {
		t.Error("the URL's token was shown")
	}

	t.Log("the release that runs is not fetched again")
	sent := web.sentOf(name + ".gz")
	s.install(map[string]any{"url": web.URL + "/" + name})
	s.awaitEvent("accepted", "already running")
	if more := web.sentOf(name+".gz") - sent; more > 0 || web.sentOf(name) > 0 {
		t.Errorf("the server sent %d more bytes", more)
	}
	s.wantCLI(true, "already running", "update", path+".gz")
}

func TestAnUpdateNeedsPermissionAndLeavesTheBufferItsRoom(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	s := newSite(t, fmt.Sprintf(`cloud: {allow: [config], mqtt: {url: "mqtt://%s"}}`, broker), "")
	s.Configure("%supdate: {keys: [%s]}\n", strings.Replace(s.config, "16MiB", "1000000GiB", 1), s.Key)
	s.cloud = lab.NewCloud(t, broker)
	s.Start()
	s.cloud.AwaitOnline(true)
	response := s.cloud.Call("update.install", map[string]any{"url": "https://127.0.0.1/x"})
	if response.Error == nil || response.Error.Code != command.Forbidden {
		t.Errorf("the answer was %s", response.JSON())
	}
	s.wantCLI(false, "lower `buffer.max_size`", "update", s.Release("1.1.0+crash"))
}

func TestAReleaseOnTheHubIsInstalledAcrossARestartOfTheHub(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	hub := lab.NewHub(t, ca, "").Start()
	link := lab.Relay(t, hub.Address)
	s := newSite(t, fmt.Sprintf(`hub: {allow: [update], grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %s}}}`,
		link.Address(), hub.CLI("token", "issue", "lab"), ca.File), "")
	s.Start()
	path := s.Release(next)
	name := filepath.Base(path)
	lab.Must(t, os.WriteFile(path+".gz", gzipped(t, read(t, path)), 0o644))
	hub.CLI("release", "add", path+".gz", path+".minisig")
	if list := hub.CLI("release", "list"); !strings.Contains(list, name+".gz") {
		t.Error(list)
	}
	lab.Eventually(t, "an answer", func() bool { return hub.Command("call", "lab", "ping").Run() == nil })
	hub.CLI("call", "lab", "update.install", `{"release": "missing"}`)
	s.AwaitUpdate(packaged, "failed")

	link.Throttle(200_000)
	hub.CLI("call", "lab", "update.install", fmt.Sprintf(`{"release": %q, "trial_seconds": 12}`, name))
	lab.Eventually(t, "a part of the file", func() bool {
		_, u := s.UpdateState()
		return u.Bytes > 0
	})
	lab.Must(t, hub.Stop())
	link.Throttle(0)
	hub.Start()
	s.AwaitUpdate(next, "accepted")
	s.polls.AwaitAll(t, "meter", "n", hub.Consume("tidegate.lab.>"))
	hub.CLI("release", "remove", name+".gz")
	if list := hub.CLI("release", "list"); strings.Contains(list, ".gz") {
		t.Error(list)
	}
}

func TestADownloadWaitsForRoomInTheDataBudget(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	web := newWebServer(t, ca)
	s := newMQTTSite(t, "ca_file: "+ca.File)
	budget := func(monthly string) {
		s.Configure("%supdate: {keys: [%s], ca_file: %s}\nbudget: {monthly: %s}\n", s.config, s.Key, ca.File, monthly)
		s.wantCLI(true, "reloaded", "reload")
	}
	budget("5MiB")
	web.serve(s.Publisher.Dir, 0)
	s.Publish("large", make([]byte, 6<<20))
	s.install(map[string]any{"url": web.URL + "/large"})
	s.awaitEvent("downloading", "budget.monthly")
	sent := web.sentOf("large")
	s.polls.AwaitMore(t, 50) // time enough for another attempt
	if more := web.sentOf("large") - sent; more > 0 || sent > 64<<10 {
		t.Errorf("the server sent %d bytes, and then %d", sent, more)
	}
	budget("1GiB")
	s.awaitEvent("failed", "not a tidegate binary")
}
