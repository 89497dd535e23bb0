package formula

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/expr-lang/expr/ast"

	"tidegate/internal/calendar"
)

var errSchedule = errors.New("`during` takes schedules as fixed text, as in during(\"mon-fri 08:00-17:00\")")

// localTime is the time of the message.
func (s *Scope) localTime() (time.Time, error) {
	if s.Message.Stamp.Unsynced {
		return time.Time{}, errors.New("the clock is not set")
	}
	return s.Message.Stamp.Time().In(cmp.Or(s.Zone, time.Local)), nil
}

func now(args ...any) (any, error) { return args[0].(*Machine).scope.localTime() }

// during reports whether the message's time is in any of some schedules.
func during(args ...any) (any, error) {
	t, err := args[0].(*Machine).scope.localTime()
	if err != nil {
		return nil, err
	}
	for _, schedule := range args[1:] {
		if schedule.(calendar.Schedule).Holds(t, t.Location()) {
			return true, nil
		}
	}
	return false, nil
}

// during reads the schedules of a call, so that a mistake in one is found with the config.
func (r *rewriter) during(args []ast.Node) ast.Node {
	parsed := []ast.Node{r.env()}
	for _, arg := range args {
		text, fixed := arg.(*ast.StringNode)
		if !fixed {
			r.err = errSchedule
			break
		}
		schedule, err := calendar.ParseSchedule(text.Value)
		if err != nil {
			r.err = fmt.Errorf("in the schedule: %w", err)
		}
		parsed = append(parsed, r.keep(&ast.ConstantNode{Value: schedule}))
	}
	return r.call("during", parsed...)
}
