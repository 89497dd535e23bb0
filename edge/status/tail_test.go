package status

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"tidegate/internal/message"
)

// slowClient takes a write only when the test reads it.
type slowClient struct {
	*httptest.ResponseRecorder
	to io.Writer
}

func (c slowClient) Write(p []byte) (int, error) { return c.to.Write(p) }

func TestAStalledTailHoldsNothingUpAndIsToldWhatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tails Tails
		ctx, leave := context.WithCancel(t.Context())
		out, in := io.Pipe()
		go tails.Serve(slowClient{httptest.NewRecorder(), in}, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil),
			Filter{Devices: []string{"m*"}})
		synctest.Wait()
		const sent = 30_000
		for i := range int64(sent) {
			tails.Send([]*message.Message{reading("meter", []string{"n"}, message.IntValue(i)), reading("other", nil)})
		}
		var shown, skipped int
		for lines := bufio.NewScanner(out); shown+skipped < sent && lines.Scan(); {
			var record struct {
				Type   string
				Values struct{ N, Count int }
			}
			err := json.Unmarshal(lines.Bytes(), &record)
			if err != nil || record.Type == "" && record.Values.N != shown+skipped {
				t.Fatalf("%s after %d shown and %d skipped: %v", lines.Bytes(), shown, skipped, err)
			}
			skipped += record.Values.Count
			if record.Type == "" {
				shown++
			}
		}
		if shown+skipped != sent || shown == 0 || skipped == 0 {
			t.Errorf("%d shown and %d skipped of %d", shown, skipped, sent)
		}
		leave()
		synctest.Wait()
		if len(tails.list()) > 0 {
			t.Error("the reader was kept after it left")
		}
	})
}

func TestTailsAreLimited(t *testing.T) {
	var tails Tails
	for range maxTails {
		tails.join(&tail{})
	}
	w := httptest.NewRecorder()
	tails.Serve(w, httptest.NewRequest(http.MethodGet, "/", nil), Filter{})
	if w.Code != http.StatusServiceUnavailable {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}
