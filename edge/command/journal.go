package command

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// remembered is how many IDs the journal keeps.
	remembered = 4096
	// maxStoredResult is the longest result that is kept for a repeat, in bytes.
	maxStoredResult = 2048
	// retryPeriod is the time between attempts on a disk that has failed.
	retryPeriod = 2 * time.Second
)

// journal remembers the commands that change things, so that each runs once.
// Its file has a line of JSON when a command begins, which is on disk before
// the command runs, and another when it ends. While the disk fails, the
// lines go to tmpfs, which outlasts the process, and the disk is tried again.
type journal struct {
	log *slog.Logger

	mu      sync.Mutex
	records map[string]*record
	order   []*record // oldest first
	disk    journalFile
	memory  journalFile
	failure atomic.Pointer[error] // why the disk lacks some records
	retry   *time.Timer
	closed  bool
}

type record struct {
	Key      string    `json:"key"`     // the caller and the ID
	Request  string    `json:"request"` // a digest of what was asked
	Response *Response `json:"response,omitempty"`

	running chan struct{} // closed when it ends; nil unless this process ran it
}

func openJournal(dir string, log *slog.Logger) *journal {
	j := &journal{log: log, records: map[string]*record{}}
	if dir == "" {
		return j
	}
	j.disk.path = filepath.Join(dir, journalName)
	j.load(&j.disk)
	_ = j.disk.open() // reserves room while there is some
	return j
}

func (j *journal) load(f *journalFile) {
	records, err := f.read()
	if err != nil {
		j.log.Error("cannot read the ids of earlier commands", "error", err)
	}
	for _, r := range records {
		j.remember(r)
	}
}

// useMemory takes over what an earlier process could not put on the disk.
func (j *journal) useMemory(dir string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.memory.path = filepath.Join(dir, journalName)
	j.load(&j.memory)
	if j.memory.lines > 0 {
		j.catchUp()
	}
}

func (j *journal) remember(r *record) {
	if known := j.records[r.Key]; known != nil {
		*known = *r
		return
	}
	j.records[r.Key] = r
	j.order = append(j.order, r)
	if len(j.order) > remembered {
		delete(j.records, j.order[0].Key)
		j.order = j.order[1:]
	}
}

func identify(call *Call) (key, request string) {
	var params any
	decoder := json.NewDecoder(bytes.NewReader(call.Params))
	decoder.UseNumber()
	_ = decoder.Decode(&params)
	canonical, _ := json.Marshal([]any{call.Method, call.Device, params})
	return call.Caller.Name + " " + string(call.ID), fmt.Sprintf("%.12x", sha256.Sum256(canonical))
}

// begin records that the call is about to run, or returns the answer for one that must not.
func (j *journal) begin(ctx context.Context, call *Call) (_ Response, answered bool) {
	key, request := identify(call)
	j.mu.Lock()
	defer j.mu.Unlock()
	r := j.records[key]
	switch {
	case r == nil:
		r = &record{Key: key, Request: request, running: make(chan struct{})}
		j.remember(r)
		if err := j.store(r, true); err != nil {
			r.Response = new(call.fail(Errorf(Busy, "the command was not run, since its id cannot be stored: %v", err)))
			close(r.running)
			return *r.Response, true
		}
		return Response{}, false
	case r.Request != request:
		return call.fail(Errorf(IDReused, "id %s was used for a different command; this one was not run", call.ID)), true
	case r.running != nil:
		j.mu.Unlock()
		select {
		case <-r.running:
		case <-ctx.Done():
		}
		j.mu.Lock()
	}
	if r.Response == nil {
		return call.fail(Errorf(OutcomeUnknown,
			"the gateway stopped while running this command, and will not run it again")), true
	}
	return *r.Response, true
}

func (j *journal) finish(call *Call, response Response) {
	key, _ := identify(call)
	if len(response.Result) > maxStoredResult {
		response.Result = json.RawMessage(`{"repeated":true}`)
	}
	if e := response.Error; e != nil {
		response.Error = Errorf(e.Code, "%.*s", maxStoredResult, e.Message)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if r := j.records[key]; r != nil && r.running != nil && r.Response == nil {
		r.Response = &response
		close(r.running)
		_ = j.store(r, false) // without it, a repeat after a restart is answered with outcome_unknown
	}
}

// store keeps r on the disk, or else on tmpfs. An error says that it is in neither.
func (j *journal) store(r *record, sync bool) error {
	if j.disk.path == "" {
		return nil
	}
	if j.failure.Load() == nil && j.disk.lines >= 4*remembered {
		_ = j.disk.replace(j.order) // a long file does no harm
	}
	err := j.disk.append(r, sync)
	if err == nil && j.failure.Load() == nil {
		return nil
	}
	if err != nil {
		j.fail(err)
	}
	if j.memory.lines >= 4*remembered {
		_ = j.memory.replace(j.order)
	}
	if j.memory.append(r, false) == nil {
		return nil
	}
	return err
}

func (j *journal) fail(err error) {
	if j.failure.Load() == nil {
		j.log.Error("cannot store command ids on the disk; they are kept in memory until it works", "error", err)
	}
	j.failure.Store(&err)
	if j.retry != nil || j.closed {
		return
	}
	j.retry = time.AfterFunc(retryPeriod, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.retry = nil
		if !j.closed {
			j.catchUp()
		}
	})
}

// catchUp puts every record on the disk, or else arranges to try again.
func (j *journal) catchUp() {
	if err := j.disk.replace(j.order); err != nil {
		j.fail(err)
		return
	}
	j.failure.Store(nil)
	j.memory.remove()
}

func (j *journal) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	j.closed = true
	if j.retry != nil {
		j.retry.Stop()
	}
	if j.failure.Load() != nil {
		j.catchUp()
	}
	j.disk.close()
	j.memory.close()
	if j.memory.path != "" {
		_ = os.Remove(filepath.Dir(j.memory.path)) // only if it is empty
	}
}
