package main

import (
	"errors"
	"time"

	"tidegate/internal/conf"
)

// retentionFlag is a duration that may be given in days.
type retentionFlag time.Duration

func (r *retentionFlag) Type() string { return "time" }

func (r *retentionFlag) String() string {
	if *r == 0 {
		return ""
	}
	return time.Duration(*r).String()
}

func (r *retentionFlag) Set(text string) error {
	d, ok := conf.ReadDuration(text)
	if !ok {
		return errors.New("give a time such as 90d or 720h")
	}
	*r = retentionFlag(d)
	return nil
}
