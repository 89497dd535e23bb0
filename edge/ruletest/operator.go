package ruletest

import (
	"errors"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// operatorSettings are the keys of a step that stand for commands, and for what happens to the clock.
type operatorSettings struct {
	Clock     string          `yaml:"clock" enum:"set,unset" doc:"Whether the clock counts as set from now on."`
	StepClock clockStep       `yaml:"step_clock" doc:"Puts the clock forward or back, with no time passing."`
	Shelve    *shelveSettings `yaml:"shelve" doc:"Shelves an alarm of the device."`
	Unshelve  string          `yaml:"unshelve" doc:"Ends the shelf of the device's alarm of this type."`
	SetTotal  *totalSettings  `yaml:"set_total" doc:"Presets a total of the device."`
}

// clockStep is a duration that may be negative.
type clockStep struct{ by time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *clockStep) UnmarshalText(text []byte) (err error) {
	s.by, err = time.ParseDuration(string(text))
	if err != nil {
		return errors.New("expected a duration such as 1h or -30m")
	}
	return nil
}

type shelveSettings struct {
	Type string        `yaml:"type,required" doc:"The alarm's type."`
	For  time.Duration `yaml:"for,required" doc:"For how long."`
}

type totalSettings struct {
	Total string    `yaml:"total,required" doc:"The total's name."`
	Value conf.Node `yaml:"value,required" doc:"What it goes on from."`
}

func (h *harness) changeClock(s step) {
	h.sim.StepClock(s.StepClock.by)
	h.start = h.start.Add(s.StepClock.by)
	if s.Clock != "" {
		h.sim.TrustClock(s.Clock == "set")
	}
}

// operate carries out a step's commands. A refusal is a failure.
func (h *harness) operate(s step) {
	note := func(err error) {
		if err != nil {
			h.note(failures, message.TextField("error", err.Error()))
		}
	}
	if s.Shelve != nil {
		_, err := h.sim.Shelve(s.device, s.Shelve.Type, s.Shelve.For)
		note(err)
	}
	if s.Unshelve != "" {
		note(h.sim.Unshelve(s.device, s.Unshelve))
	}
	if s.SetTotal != nil {
		_, err := h.sim.SetTotal(s.device, s.SetTotal.Total, literal(s.SetTotal.Value))
		note(err)
	}
}
