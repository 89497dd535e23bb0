package thingsboard

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"tidegate/internal/message"
)

const (
	// maxTries is how often in a row a working server must fail to connect a
	// device before its messages are set aside, so that the others' can go on.
	maxTries = 3
	// maxRetryDoublings stretches the time between later tries to 16 times the first.
	maxRetryDoublings = 4
)

// refusals holds the devices that the server has failed to connect. It outlasts connections.
type refusals struct {
	mu       sync.Mutex
	byDevice map[string]*refusal
}

type refusal struct {
	reason  error
	tries   int
	retryAt time.Time
}

func (r *refusal) final() bool { return r != nil && r.tries >= maxTries }

// add records a failure, and returns how many there have been in a row.
func (rs *refusals) add(device string, reason error, retry time.Duration) (tries int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byDevice == nil || len(rs.byDevice) >= maxRemembered {
		rs.byDevice = map[string]*refusal{}
	}
	if rs.byDevice[device] == nil {
		rs.byDevice[device] = &refusal{}
	}
	r := rs.byDevice[device]
	r.reason = reason
	r.tries++
	if r.final() {
		r.retryAt = time.Now().Add(retry << min(r.tries-maxTries, maxRetryDoublings))
	}
	return r.tries
}

// forget reports whether the device's messages were being set aside.
func (rs *refusals) forget(device string) (wasFinal bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	wasFinal = rs.byDevice[device].final()
	delete(rs.byDevice, device)
	return wasFinal
}

func (rs *refusals) isFinal(device string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.byDevice[device].final()
}

// due lists the devices whose messages are being set aside, and that may be tried again.
func (rs *refusals) due() (devices []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for device, r := range rs.byDevice {
		if r.final() && time.Now().After(r.retryAt) {
			devices = append(devices, device)
		}
	}
	return devices
}

// explain says why a device is not connected.
func (rs *refusals) explain(device string) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byDevice[device]; r != nil {
		return fmt.Errorf("device %q is not connected: %w", device, r.reason)
	}
	return fmt.Errorf("device %q is being connected again", device)
}

// sendable returns the start of batch, up to the first message that is to be set aside.
func (rs *refusals) sendable(batch []*message.Message) []*message.Message {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if len(rs.byDevice) == 0 {
		return batch
	}
	if i := slices.IndexFunc(batch, func(m *message.Message) bool { return rs.byDevice[childOf(m)].final() }); i >= 0 {
		return batch[:i]
	}
	return batch
}
