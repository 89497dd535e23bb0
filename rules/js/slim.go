//go:build slim

package js

import (
	"errors"
	"time"

	"tidegate/internal/message"
)

var errSlim = errors.New("this is the slim build, which has no JavaScript; install the full build, or use nodes such as filter and compute")

// Function stands in for a compiled script.
type Function struct{}

// Runtime stands in for what runs scripts.
type Runtime struct{}

// Compile always fails.
func Compile(string, string, time.Duration) (*Function, error) { return nil, errSlim }

// Value always fails.
func (*Runtime) Value(*Function, Input) (message.Value, error) { return message.Value{}, errSlim }

// Messages always fails.
func (*Runtime) Messages(*Function, Input) ([]Message, error) { return nil, errSlim }

// Trim has nothing to clear.
func (*Runtime) Trim() error { return nil }
