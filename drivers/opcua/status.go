//go:build !slim

package opcua

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"

	"tidegate/internal/hint"
)

// refusal is a server's answer that it has not carried out a request.
type refusal struct{ status ua.StatusCode }

func (r refusal) Error() string { return "the server answered " + statusName(r.status) }

func (r refusal) Unwrap() error { return r.status }

// Hint implements hint.Hinter.
func (r refusal) Hint() string {
	switch r.status {
	case ua.StatusBadUserAccessDenied, ua.StatusBadIdentityTokenRejected, ua.StatusBadIdentityTokenInvalid:
		return "check `username` and `password`, and that user's rights on the server"
	case ua.StatusBadTooManySessions:
		return "close another client of the server, or wait for its old sessions to time out"
	case ua.StatusBadTooManySubscriptions, ua.StatusBadServiceUnsupported:
		return "try without `subscribe`"
	}
	return ""
}

func explain(err error) error {
	var fatal *uacp.Error
	switch {
	case errors.As(err, &fatal):
		return fmt.Errorf("%w, and hung up", refusal{ua.StatusCode(fatal.ErrorCode)})
	case errors.Is(err, io.EOF):
		return errors.New("the server closed the connection")
	case errors.Is(err, ua.StatusBadTimeout), errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer{}
	}
	return err
}

type errNoAnswer struct{}

var _ hint.Hinter = errNoAnswer{}

func (errNoAnswer) Error() string { return "no answer from the server" }

func (errNoAnswer) Hint() string {
	return "check that it is running and can be reached, or raise `timeout`"
}

// isTooLarge reports whether a request may pass if it asks for less.
func isTooLarge(err error) bool {
	var status ua.StatusCode
	_ = errors.As(err, &status)
	switch status {
	case ua.StatusBadTooManyOperations, ua.StatusBadRequestTooLarge, ua.StatusBadResponseTooLarge,
		ua.StatusBadEncodingLimitsExceeded, ua.StatusBadTCPMessageTooLarge:
		return true
	}
	return false
}

// isGood tests the top two bits, since codes such as GoodClamped are not zero.
func isGood(status ua.StatusCode) bool { return status>>30 == 0 }

// withoutFlags drops a status's low half, which tells of limits and overflows.
func withoutFlags(status ua.StatusCode) ua.StatusCode { return status &^ 0xFFFF }

func statusName(status ua.StatusCode) string {
	if known, ok := ua.StatusCodes[withoutFlags(status)]; ok {
		return strings.ReplaceAll(strings.TrimPrefix(known.Name, "Status"), "ID", "Id") // as the standard spells it
	}
	return fmt.Sprintf("status 0x%08X", uint32(status))
}

func isGone(status ua.StatusCode) bool {
	return withoutFlags(status) == ua.StatusBadNodeIDUnknown || withoutFlags(status) == ua.StatusBadNodeIDInvalid
}
