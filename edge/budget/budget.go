// Package budget counts what a carrier bills in a month, and says what must
// wait when that nears a limit. Alarms and commands never wait.
package budget

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// nearShare of the limit may go to normal messages. The rest is kept for what matters more.
	nearShare = 0.9
	// updatePeriod is how often headers are counted and the count is noted.
	updatePeriod = 10 * time.Second
	// leastSample is how long the link must have been watched before its month is projected.
	leastSample = time.Hour
)

// State is how much of the month's limit has gone.
type State string

// The states of a budget.
const (
	Within State = "within"
	Near   State = "near"  // the normal lane and downloads wait
	Spent  State = "spent" // the high lane waits too, but for alarms
)

var key = state.Key{Owner: "budget"}

// month is the record of one billing period.
type month struct {
	start   int64 // Unix seconds; 0 until the clock has been set
	counted int64 // since when the link has been watched, in Unix seconds
	partial bool  // a power cut has taken some of the count
	uplinks []usage
}

type usage struct {
	uplink string
	bytes  int64
}

func (m *month) Fields(c *state.Codec) {
	c.Int64(&m.start)
	c.Int64(&m.counted)
	c.Bool(&m.partial)
	state.List(c, &m.uplinks, func(u *usage) {
		c.Text(&u.uplink)
		c.Int64(&u.bytes)
	})
	if c.Behind() {
		m.partial = true
	}
}

// account is one uplink's bytes in this month: the bill's, and carried beside them.
type account struct {
	bill    link.Bill
	carried int64 // from before this process; negative once the bill has outlasted a month
}

func (a *account) bytes() int64 { return a.carried + a.bill.Bytes() }

// Budget is safe for concurrent use.
type Budget struct {
	store *state.Store
	emit  func(*message.Message)

	mu       sync.Mutex
	settings Settings
	month    month // its uplinks are as last noted
	accounts map[string]*account
	reported State

	usedWithHeaders int64 // the count when headers were last added to it
}

// Open takes up the month's count. emit gets an event whenever the state changes.
func Open(store *state.Store, settings Settings, emit func(*message.Message)) *Budget {
	b := &Budget{store: store, emit: emit, settings: settings, accounts: map[string]*account{}}
	store.Load(key, &b.month)
	for _, u := range b.month.uplinks {
		b.accounts[u.uplink] = &account{carried: u.bytes}
	}
	b.reported = b.state()
	b.turnMonth(clock.Now())
	return b
}

// Configure changes the limit, and keeps the count.
func (b *Budget) Configure(settings Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = settings
}

// Bill returns the count of an uplink.
func (b *Budget) Bill(uplink string) *link.Bill {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.accounts[uplink] == nil {
		b.accounts[uplink] = &account{}
	}
	return &b.accounts[uplink].bill
}

// Holds reports whether an uplink's messages of that lane must wait.
func (b *Budget) Holds(uplink string, lane message.Lane) bool { return b.Spare(uplink, lane) <= 0 }

// Spare returns how many more bytes may be used before an uplink's messages of that lane must wait.
func (b *Budget) Spare(uplink string, lane message.Lane) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := int64(b.settings.Monthly)
	if limit == 0 || lane == message.Alarm || !b.settings.covers(uplink) {
		return math.MaxInt64
	}
	// A backlog can use much of the month between two updates.
	if b.used()-b.usedWithHeaders > limit/100 {
		b.countHeaders()
	}
	if lane == message.Normal {
		limit = int64(math.Ceil(nearShare * float64(limit)))
	}
	return limit - b.used()
}

func (b *Budget) countHeaders() {
	for _, a := range b.accounts {
		a.bill.Update()
	}
	b.usedWithHeaders = b.used()
}

// Allows returns an error if a download of that many bytes would make the uplink's messages wait.
func (b *Budget) Allows(uplink string, bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	left := int64(nearShare*float64(b.settings.Monthly)) - b.used()
	if b.settings.Monthly == 0 || !b.settings.covers(uplink) || bytes <= left {
		return nil
	}
	cause := fmt.Sprintf("%v are to be fetched, and the month's data has %v to spare", conf.Size(bytes), conf.Size(max(left, 0)))
	return hint.New(cause, "raise `budget.monthly`, or wait for the next month")
}

func (b *Budget) used() (bytes int64) {
	for uplink, a := range b.accounts {
		if b.settings.covers(uplink) {
			bytes += a.bytes()
		}
	}
	return bytes
}

func (b *Budget) state() State {
	limit := int64(b.settings.Monthly)
	switch used := b.used(); {
	case limit == 0 || float64(used) < nearShare*float64(limit):
		return Within
	case used < limit:
		return Near
	default:
		return Spent
	}
}

// Run keeps the count until ctx ends.
func (b *Budget) Run(ctx context.Context) {
	for link.Sleep(ctx, updatePeriod) {
		b.update(clock.Now())
	}
	b.update(clock.Now())
}

func (b *Budget) update(now clock.Stamp) {
	b.mu.Lock()
	b.countHeaders()
	b.turnMonth(now)
	b.note()
	event := b.change()
	b.mu.Unlock()
	if event != nil {
		b.emit(event)
	}
}

// turnMonth starts the count again in a new month. A clock that is not set begins none.
func (b *Budget) turnMonth(now clock.Stamp) {
	if now.Unsynced {
		return
	}
	start := b.startOf(now.Time()).Unix()
	switch {
	case b.month.start == 0, b.month.start > now.Time().Unix():
		// What was counted with no date, or a wrong one, belongs to this month.
		b.month.start = start
		b.month.counted = now.Time().Unix()
	case start > b.month.start && start > b.month.counted:
		b.month = month{start: start, counted: now.Time().Unix(), uplinks: b.month.uplinks}
		for _, a := range b.accounts {
			a.carried = -a.bill.Bytes()
		}
	}
}

// startOf returns the beginning of the billing period that t lies in.
func (b *Budget) startOf(t time.Time) time.Time {
	year, month, day := t.UTC().Date()
	first := max(b.settings.FirstDay, 1)
	if day < first {
		month--
	}
	return time.Date(year, month, first, 0, 0, 0, 0, time.UTC)
}

func (b *Budget) note() {
	var uplinks []usage
	for _, uplink := range slices.Sorted(maps.Keys(b.accounts)) {
		if bytes := b.accounts[uplink].bytes(); bytes > 0 {
			uplinks = append(uplinks, usage{uplink, bytes})
		}
	}
	if !slices.Equal(uplinks, b.month.uplinks) {
		b.month.uplinks = uplinks
		b.store.Note(key, &b.month)
	}
}

// change returns the event for a state that has not been reported, or nil.
func (b *Budget) change() *message.Message {
	state := b.state()
	if state == b.reported {
		return nil
	}
	b.reported = state
	return message.NewEvent(message.BudgetEvent, "", message.High,
		message.TextField("state", string(state)),
		message.IntField("used", b.used()),
		message.IntField("limit", int64(b.settings.Monthly)))
}

// Status is the month so far.
type Status struct {
	State     State
	Used      int64
	Limit     int64            // 0 for none
	Projected int64            // for the whole month, at the rate so far; 0 while it is too early to tell
	Ends      time.Time        // zero while the clock is not set
	Partial   bool             // a power cut has taken some of the count
	ByUplink  map[string]int64 // also those that the limit does not cover
}

// Status describes the month at a time.
func (b *Budget) Status(now clock.Stamp) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Status{Limit: int64(b.settings.Monthly), Partial: b.month.partial, ByUplink: map[string]int64{}}
	for uplink, a := range b.accounts {
		a.bill.Update()
		s.ByUplink[uplink] = a.bytes()
	}
	s.State = b.state()
	s.Used = b.used()
	if now.Unsynced || b.month.start == 0 {
		return s
	}
	s.Ends = b.startOf(now.Time()).AddDate(0, 1, 0)
	if watched := now.Time().Sub(time.Unix(b.month.counted, 0)); watched >= leastSample {
		left := s.Ends.Sub(now.Time())
		s.Projected = s.Used + int64(float64(s.Used)*left.Seconds()/watched.Seconds())
	}
	return s
}
