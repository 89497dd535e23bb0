package uplink

import (
	"errors"
	"syscall"
	"time"
)

// The longest waits between tries, by what a try costs. A wait is a tenth of
// the time for which the trouble has lasted, so only a long one comes to these.
const (
	// Nothing reaches the carrier's meter while the link is down.
	maxWaitUnreached = time.Minute
	// A closed port costs a name's lookup and two packets.
	maxWaitClosedPort = 5 * time.Minute
	// A person is about to let the gateway in, and will look for it.
	maxWaitApproval = 5 * time.Minute
	// A server that answers and will not have us costs a TLS handshake, or a batch.
	maxWaitRefused = 30 * time.Minute
)

// ErrAwaitsApproval is from a Dial that will work once an operator has admitted the gateway.
var ErrAwaitsApproval = errors.New("this gateway waits for approval")

// longestWait is for a try that has ended with err. answered says that bytes came from the server.
func longestWait(err error, answered bool) time.Duration {
	switch {
	case errors.Is(err, ErrAwaitsApproval):
		return maxWaitApproval
	case answered:
		return maxWaitRefused
	case errors.Is(err, syscall.ECONNREFUSED):
		return maxWaitClosedPort
	default:
		return maxWaitUnreached
	}
}
