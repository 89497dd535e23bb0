package command

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// pump is any device: one writable point, whose writes take delay.
type pump struct {
	drivers.Device
	delay time.Duration

	mu      sync.Mutex
	written []int64
}

func (p *pump) Use(_ string, use func(drivers.Device, []drivers.Point) error) error {
	return use(p, []drivers.Point{{Name: "speed", Writable: true}})
}

func (p *pump) Write(ctx context.Context, _ string, v message.Value) error {
	time.Sleep(p.delay)
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() == nil {
		p.written = append(p.written, v.Int())
	}
	return ctx.Err()
}

func serve(t testing.TB, dir string, p *pump) *Service {
	s := NewService(dir, slog.New(slog.DiscardHandler))
	s.Audit = func(Audit) {}
	s.ServeDevices(p)
	t.Cleanup(s.Close)
	return s
}

func write(id, value int) Request {
	return Parse(fmt.Appendf(nil, `{"id":%d,"method":"write","params":{"device":"pump","point":"speed","value":%d}}`, id, value))
}

// submit sends the requests at once, and counts their answers by code.
func submit(s *Service, requests ...Request) map[Code]int {
	answers := make(chan Response, len(requests))
	for _, r := range requests {
		s.Submit(Caller{Name: "uplink:cloud"}, r, func(r Response) { answers <- r })
	}
	codes := map[Code]int{}
	for range requests {
		if r := <-answers; r.Error != nil {
			codes[r.Error.Code]++
		} else {
			codes["ok"]++
		}
	}
	return codes
}

func TestAFloodIsAnsweredInFullAndWhatRunsKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pump{delay: time.Millisecond}
		var requests []Request
		for i := range 5000 {
			requests = append(requests, write(i, i))
		}
		if codes := submit(serve(t, "", p), requests...); codes["ok"] != burst || codes[Busy] != 5000-burst {
			t.Errorf("got %v", codes)
		}
		if !slices.IsSorted(p.written) || len(p.written) != burst {
			t.Errorf("wrote %v", p.written)
		}
	})
}

func TestAWriteThatWaitsPastItsDeadlineIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pump{delay: 4 * time.Second}
		codes := submit(serve(t, "", p), write(1, 1), write(2, 2), write(3, 3), write(4, 4))
		if codes["ok"] != 2 || codes[Expired] != 2 || len(p.written) != 2 {
			t.Errorf("got %v, and wrote %v", codes, p.written)
		}
	})
}

func TestACommandCutShortByACrashIsNotRunAgain(t *testing.T) {
	dir := t.TempDir()
	p := &pump{}
	submit(serve(t, dir, p), write(1, 10), write(2, 20))
	// Tear the last line, which holds the answer to the second.
	path := filepath.Join(dir, "commands.jsonl")
	info, err := os.Stat(path)
	if err != nil || os.Truncate(path, info.Size()-5) != nil {
		t.Fatal("cannot tear the journal:", err)
	}
	codes := submit(serve(t, dir, p), write(1, 10), write(2, 20), write(1, 11), write(3, 30))
	if codes["ok"] != 2 || codes[OutcomeUnknown] != 1 || codes[IDReused] != 1 {
		t.Errorf("got %v", codes)
	}
	submit(serve(t, dir, p), write(3, 30))
	if want := []int64{10, 20, 30}; !slices.Equal(p.written, want) {
		t.Errorf("wrote %v, want %v", p.written, want)
	}
}

func TestParseNamesTheFaultAndKeepsTheID(t *testing.T) {
	for text, want := range map[string]string{
		`{"id":7,"method":"ping","expire":1}`:    `unknown field "expire"`,
		`{"id":7,"method":"ping","expires":"x"}`: "`expires` cannot be a string",
		`{"id":7,"method":3}`:                    "`method` cannot be a number",
		`{"id":7}`:                               "`method` is missing",
		`{"id":7,"method":"pi`:                   "not valid JSON",
		`{"id":7,"method":"ping"} {}`:            "not valid JSON",
		`{"id":7,"params":"` + strings.Repeat("x", MaxRequest) + `"}`: "over the limit",
		`{"id":7,"params":` + strings.Repeat("[", 100000):             "not valid JSON",
	} {
		if r := Parse([]byte(text)); r.Invalid == nil || !strings.Contains(r.Invalid.Message, want) || string(r.ID) != "7" {
			t.Errorf("%.60s: got %v for id %s, want %s", text, r.Invalid, r.ID, want)
		}
	}
	if r := Parse([]byte(`{"id":7,"method":"ping","expires":0}`)); r.Expires == 0 {
		t.Error("a command that expired in 1970 never expires")
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"id":"a","method":"write","params":{"device":"pump","point":"speed","value":1},"expires":1e15}`))
	f.Add([]byte(`{"id":1,"method":"raw.write","params":{"table":"coil","address":1,"values":[1]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := serve(t, "", &pump{})
		s.Handle("read", nil)
		s.Audit = func(a Audit) {
			if event := a.Event().AppendJSON(nil); !json.Valid(event) {
				t.Errorf("the audit is %s", event)
			}
		}
		if r := s.Do(t.Context(), Local, Parse(data)); (r.Error == nil) == (r.Result == nil) || !json.Valid(r.JSON()) {
			t.Errorf("the answer is %+v", r)
		}
	})
}
