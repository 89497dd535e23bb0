package update

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"tidegate/buffer"
	"tidegate/edge/service"
	"tidegate/edge/service/update/slots"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// handlerTransport answers requests in memory.
type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	response := w.Result()
	response.Request = r
	return response, nil
}

func randomFile(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestADownloadEndsWithTheServersFileWhateverWasOnDisk(t *testing.T) {
	first := randomFile(1, 100_000)
	for name, c := range map[string]struct {
		next     []byte // what the server has at the second attempt
		noRanges bool
		held     int // of the first file
	}{
		"half":                   {next: first, held: 50_001},
		"all":                    {next: first, held: len(first)},
		"a server without range": {next: first, held: 50_001, noRanges: true},
		"another of that size":   {next: randomFile(2, 100_000), held: 50_001},
		"a shorter one":          {next: randomFile(3, 20_000), held: 50_001},
	} {
		u := &updater{dir: slots.Dir{Dir: state.Dir(t.TempDir())}, env: service.Env{
			Log:    slog.New(slog.DiscardHandler),
			Buffer: func() buffer.Stats { return buffer.Stats{} },
			Emit:   func([]*message.Message) {},
		}}
		j := &job{}
		fetch := func(file []byte, noRanges bool) {
			yields := 0
			client := link.NewHTTP(link.HTTPOptions{Transport: handlerTransport(func(w http.ResponseWriter, r *http.Request) {
				if yields != 1 {
					t.Errorf("%s: a request did not give way to alarms first", name)
				}
				yields = 0
				if noRanges {
					_, _ = w.Write(file)
					return
				}
				w.Header().Set("ETag", fmt.Sprintf(`"%x"`, file[:8]))
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file))
			})})
			from := source{Link: service.Link{
				Releases: &webFiles{client: client, url: "https://files.example/tidegate"},
				Yield:    func(context.Context) { yields++ },
				Allowed:  func(int64) error { return nil },
			}}
			err := u.download(t.Context(), j, from, "")
			if got, _ := os.ReadFile(u.dir.File(downloadFile)); err != nil || !bytes.Equal(got, file) {
				t.Fatalf("%s: got %d bytes and %v", name, len(got), err)
			}
		}
		fetch(first, false)
		if err := os.Truncate(u.dir.File(downloadFile), int64(c.held)); err != nil {
			t.Fatal(err)
		}
		fetch(c.next, c.noRanges)
	}
}

func TestAPartOccupiesAnyLinkOnlyBriefly(t *testing.T) {
	for _, bytesPerSecond := range []float64{8e3, 50e3, 1e6, 50e6} {
		for _, roundTrip := range []time.Duration{10 * time.Millisecond, 700 * time.Millisecond} {
			p := pacer{length: smallestPart}
			var busy time.Duration
			for range 30 {
				busy = time.Duration(float64(p.length) / bytesPerSecond * float64(time.Second))
				if busy > 3*partTime {
					t.Fatalf("at %v bytes a second, a part of %d takes %v", bytesPerSecond, p.length, busy)
				}
				p.took(roundTrip + busy)
			}
			if busy < partTime/2 && p.length < largestPart {
				t.Errorf("at %v bytes a second, parts stay at %d bytes", bytesPerSecond, p.length)
			}
		}
	}
}
