package drivers

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// Group is a Device whose entry may stand for many, which it discovers. Each is named ENTRY/id and has a Feed.Member.
type Group interface {
	// Member returns the device with the given id, whether or not it has been heard, or nil if there can be none.
	Member(id string) Device
}

// memberFeeds is the feeds of the devices that an entry has discovered.
type memberFeeds struct {
	mu     sync.Mutex
	byName map[string]*Feed
}

// Member returns a new feed for one of the devices that f's stands for. All that it sends counts as f's readings.
func (f *Feed) Member(device string, log *slog.Logger) *Feed {
	member := NewFeed(device, f.lane, f.relay, log)
	member.entry = f
	member.sleepLimit = f.sleepLimit
	member.changed = f.changed
	member.latest = latest.New(f.latest.Declared(), f.budget)

	f.members.mu.Lock()
	defer f.members.mu.Unlock()
	if f.members.byName == nil {
		f.members.byName = map[string]*Feed{}
	}
	f.members.byName[device] = member
	f.changed()
	return member
}

// relay passes on a member's message, or a part of a reading, whose values have been kept already.
func (f *Feed) relay(m *message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send(m)
}

// Forget ends a member's feed, so that nothing more is said or kept of its device.
func (f *Feed) Forget() {
	f.mu.Lock()
	f.wake()
	f.mu.Unlock()
	f.latest.Clear()

	members := &f.entry.members
	members.mu.Lock()
	defer members.mu.Unlock()
	delete(members.byName, f.device)
	f.changed()
}

// Members lists the feeds of the devices that have been discovered, by name.
func (f *Feed) Members() []*Feed {
	f.members.mu.Lock()
	byName := maps.Clone(f.members.byName)
	f.members.mu.Unlock()
	var feeds []*Feed
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		feeds = append(feeds, byName[name])
	}
	return feeds
}

// FindMember returns the feed of the discovered device with the given whole name, or nil.
func (f *Feed) FindMember(device string) *Feed {
	f.members.mu.Lock()
	defer f.members.mu.Unlock()
	return f.members.byName[device]
}
