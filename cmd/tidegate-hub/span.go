package main

import (
	"errors"
	"time"

	"tidegate/internal/conf"
)

// spanFlag is a duration that may be given in days.
type spanFlag time.Duration

func (s *spanFlag) Type() string { return "time" }

func (s *spanFlag) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *spanFlag) Set(text string) error {
	d, ok := conf.ReadDuration(text)
	if !ok {
		return errors.New("give a time such as 90d or 720h")
	}
	*s = spanFlag(d)
	return nil
}
