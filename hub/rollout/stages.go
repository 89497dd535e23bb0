package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Amount is a number of gateways, or a percentage of them. It is a flag's value.
type Amount struct {
	Number  int  `json:"number"`
	Percent bool `json:"percent,omitempty"`
}

// Set reads such as 3 or 10%.
func (a *Amount) Set(text string) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	if err != nil || number < 0 || percent && number > 100 {
		return fmt.Errorf("%.20q is neither a number of gateways, such as 3, nor a whole percentage, such as 10%%", text)
	}
	*a = Amount{number, percent}
	return nil
}

func (a *Amount) String() string {
	if a.Percent {
		return strconv.Itoa(a.Number) + "%"
	}
	return strconv.Itoa(a.Number)
}

// Type names the flag's value in the help.
func (*Amount) Type() string { return "amount" }

func (a *Amount) roundedUp(of int) int {
	if a.Percent {
		return (a.Number*of + 99) / 100
	}
	return a.Number
}

func (a *Amount) roundedDown(of int) int {
	if a.Percent {
		return a.Number * of / 100
	}
	return a.Number
}

// Stages is a flag's value.
type Stages []Amount

// Set reads such as 1,10%,50%. A last stage of 100% is implied.
func (s *Stages) Set(text string) error {
	var stages Stages
	for part := range strings.SplitSeq(text, ",") {
		var stage Amount
		if err := stage.Set(part); err != nil {
			return err
		}
		isNoLess := func(earlier Amount) bool { return earlier.Percent == stage.Percent && earlier.Number >= stage.Number }
		if stage.Number == 0 || slices.ContainsFunc(stages, isNoLess) {
			return fmt.Errorf("%.20q adds no gateway; each stage gives the total so far, as in 1,10%%,50%%", part)
		}
		stages = append(stages, stage)
	}
	if stages[len(stages)-1] == (Amount{100, true}) {
		stages = stages[:len(stages)-1]
	}
	*s = stages
	return nil
}

func (s *Stages) String() string {
	var parts []string
	for _, stage := range *s {
		parts = append(parts, stage.String())
	}
	return strings.Join(parts, ",")
}

// Type names the flag's value in the help.
func (*Stages) Type() string { return "amounts" }

// progress is how far a roll-out has come. A stage is a number of places and not a list of gateways, so only
// a gateway that has really passed a trial brings the next stage nearer. Gateways are listed by site.ID.
type progress struct {
	Stage       int      `json:"stage"`  // from 0
	Passed      int      `json:"passed"` // in all stages
	StagePassed int      `json:"stage_passed"`
	StageFailed []string `json:"stage_failed,omitempty"`
	Trying      []string `json:"trying,omitempty"` // hold a place, and have no verdict yet
}

// In the methods below, size is the number of selected gateways.

// placesLeft counts a failed gateway's place as used, so that failures never widen a stage.
func (r *rollout) placesLeft(size int) int {
	if r.Stage == len(r.Stages) {
		return r.AtOnce
	}
	return r.Stages[r.Stage].roundedUp(max(size, 1)) - r.Passed - len(r.StageFailed) - len(r.Trying)
}

// advance leaves each stage that is full and has all its verdicts.
func (r *rollout) advance(size int) {
	for r.Mode == running && len(r.Trying) == 0 && r.placesLeft(size) <= 0 && !r.onlyFailures() {
		r.progress = progress{Stage: r.Stage + 1, Passed: r.Passed}
	}
}

func (r *rollout) onlyFailures() bool { return r.StagePassed == 0 && len(r.StageFailed) > 0 }

// room is how many gateways may begin now.
func (r *rollout) room(size int) int {
	if r.Mode != running {
		return 0
	}
	return min(r.placesLeft(size), r.AtOnce-len(r.Trying))
}

func (r *rollout) holds(id string) bool { return slices.Contains(r.Trying, id) }

// enter gives a gateway a place, if there is one. One that tries again after a failure gets its own back.
func (r *rollout) enter(id string, size int) bool {
	r.advance(size)
	r.StageFailed = without(r.StageFailed, id)
	if r.room(size) <= 0 {
		return false
	}
	r.Trying = append(r.Trying, id)
	return true
}

// leave gives up a place, with or without a pass.
func (r *rollout) leave(id string, passed bool, size int) {
	r.Trying = without(r.Trying, id)
	if passed {
		r.Passed++
		r.StagePassed++
	}
	r.judge(size)
}

// fail counts a failure once, even if it comes after the gateway has left its place.
func (r *rollout) fail(id string, size int) {
	r.Trying = without(r.Trying, id)
	r.StageFailed = append(without(r.StageFailed, id), id)
	r.judge(size)
}

// judge halts a roll-out with too many failures, or a stage that has ended with nothing but failures.
func (r *rollout) judge(size int) {
	failed := len(r.StageFailed)
	entered := r.StagePassed + failed + len(r.Trying)
	ended := len(r.Trying) == 0 && r.placesLeft(size) <= 0
	tooMany := failed > r.MaxFailed.roundedDown(entered) || ended && r.onlyFailures()
	if tooMany && (r.Mode == running || r.Mode == paused) {
		r.Mode = halted
		r.Reason = fmt.Sprintf("%d of %d failed in stage %d", failed, entered, r.Stage+1)
	}
}

func without(ids []string, id string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(other string) bool { return other == id })
}
