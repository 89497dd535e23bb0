package formula

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/expr-lang/expr/ast"

	"tidegate/internal/calendar"
	"tidegate/internal/clock"
)

var errSchedule = errors.New("`during` takes schedules as fixed text, as in during(\"mon-fri 08:00-17:00\")")

func (s *Scope) localTime(at *clock.Stamp) (time.Time, error) {
	if at.Unsynced {
		return time.Time{}, errors.New("the clock is not set")
	}
	return at.Time().In(cmp.Or(s.Zone, time.Local)), nil
}

func now(args ...any) (any, error) {
	s := &args[0].(*Machine).scope
	return s.localTime(&s.Message.Stamp)
}

// during reports whether it is now in any of some schedules. A sensor that dates its own messages has no say in that.
func during(args ...any) (any, error) {
	s := &args[0].(*Machine).scope
	t, err := s.localTime(cmp.Or(s.Now, &s.Message.Stamp))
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
