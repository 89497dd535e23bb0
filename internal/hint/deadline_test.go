package hint

import (
	"context"
	"fmt"
	"testing"
)

func TestAMissedDeadlineIsToldInPlainWords(t *testing.T) {
	cause, advice := ForUplink(fmt.Errorf("connect: %w", context.DeadlineExceeded))
	if cause != "connect: no answer in time" || advice == "" {
		t.Errorf("got %q and %q", cause, advice)
	}
}
