// Package clock dates readings on boards whose wall clock may be wrong.
package clock

import (
	"hash/fnv"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// step is the least jump of the wall clock, in milliseconds, that shows that something has set it.
	step = 2000
	// recheck is the milliseconds between looks at a clock that is not trusted.
	recheck = 1000
	// reset is 1999 in Unix milliseconds. A clock that falls behind it has been reset.
	reset = 915148800000
)

// Stamp says when something happened.
type Stamp struct {
	Unix     int64  // wall clock, in milliseconds since 1970
	Mono     int64  // milliseconds since boot; never steps
	Boot     uint64 // identifies the boot that Mono counts from
	Unsynced bool   // the wall clock was not trusted
}

// Time is the wall-clock time of s.
func (s Stamp) Time() time.Time { return time.UnixMilli(s.Unix) }

// Origin is when the boot began by the wall clock of s, in Unix milliseconds.
func (s Stamp) Origin() int64 { return s.Unix - s.Mono }

var (
	started, uptime = time.Now(), sinceBoot()

	system = sync.OnceValue(func() *clock {
		machine := host{os.DirFS("/"), kernelSynced, os.Getenv("TIDEGATE_CLOCK_FILE")}
		return newClock(machine, Stamp{Unix: started.UnixMilli(), Mono: uptime, Boot: bootID()})
	})
)

// Now stamps the present moment.
func Now() Stamp {
	now := time.Now()
	return system().stamp(now.UnixMilli(), uptime+now.Sub(started).Milliseconds())
}

// Resume trusts the clock if an earlier process trusted it in this boot, with the same origin.
func Resume(boot uint64, origin int64) { system().resume(boot, origin, Now()) }

// clock decides whether the wall clock can be trusted. Once it can, it stays so.
type clock struct {
	host    host
	boot    uint64
	trusted atomic.Bool

	mu      sync.Mutex
	origin  int64
	checked int64
}

func newClock(h host, first Stamp) *clock {
	c := &clock{host: h, boot: first.Boot, origin: first.Origin(), checked: first.Mono}
	c.trusted.Store(h.vouches(first.Time(), h.keepsTime(first.Time())))
	return c
}

func (c *clock) stamp(wall, mono int64) Stamp {
	s := Stamp{Unix: wall, Mono: mono, Boot: c.boot}
	s.Unsynced = !c.trusted.Load() && !c.check(s) || wall < reset
	return s
}

func (c *clock) check(now Stamp) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A saved time is restored early in the boot, so a later step comes from a real source.
	stepped := differ(now.Origin(), c.origin)
	if stepped || now.Mono-c.checked >= recheck {
		c.origin = now.Origin()
		c.checked = now.Mono
		if c.host.vouches(now.Time(), stepped) {
			c.trusted.Store(true)
			// The clock may have been set just after this stamp was taken.
			return stepped
		}
	}
	return false
}

func (c *clock) resume(boot uint64, origin int64, now Stamp) {
	if boot == c.boot && !differ(origin, now.Origin()) && c.host.vouches(now.Time(), true) {
		c.trusted.Store(true)
	}
}

func differ(a, b int64) bool { return max(a-b, b-a) >= step }

func sinceBoot() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return t.Nano() / 1e6
}

// bootID is random if the kernel does not tell, so that nothing is dated by another boot's clock.
func bootID() uint64 {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return rand.Uint64()
	}
	hash := fnv.New64a()
	_, _ = hash.Write(id)
	return hash.Sum64()
}
