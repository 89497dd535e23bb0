//go:build slim

package script

import (
	"context"
	"errors"
)

var errSlim = errors.New("this is the slim build, which has no JavaScript; " +
	"install the full build, or use nodes such as filter and compute")

// Runner stands in for what runs scripts.
type Runner struct{}

// NewRunner returns a Runner that runs nothing.
func NewRunner() *Runner { return &Runner{} }

// Check always fails.
func (*Runner) Check(*Function) error { return errSlim }

// Run always fails.
func (*Runner) Run(context.Context, Call) (Result, error) { return Result{}, errSlim }

// Reset has no process to end.
func (*Runner) Reset() {}

// Close has no process to end.
func (*Runner) Close() {}
