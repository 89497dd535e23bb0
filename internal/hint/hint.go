// Package hint lets an error say what to check, and knows that for the system's own errors.
package hint

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Hinter is an error that knows what to check. Its text may hold the hint too, after a semicolon.
type Hinter interface {
	error
	// Hint is a clause such as "check the wiring", or empty.
	Hint() string
}

type hinted struct {
	cause  error
	advice string
}

// With adds advice to an error. Its text is then "cause; advice", for the log and the command line.
func With(cause error, advice string) error {
	if advice == "" {
		return cause
	}
	return &hinted{cause, advice}
}

// Withf is With, with a format for the advice.
func Withf(cause error, format string, args ...any) error {
	return With(cause, fmt.Sprintf(format, args...))
}

// New returns an error with advice, and with no other error behind it.
func New(cause, advice string) error { return With(errors.New(cause), advice) }

func (e *hinted) Error() string { return e.cause.Error() + "; " + e.advice }
func (e *hinted) Unwrap() error { return e.cause }
func (e *hinted) Hint() string  { return e.advice }

type reworded struct {
	text   string
	causes []error
}

// Reword returns an error with that text, which keeps the hints of its causes but hides the causes from errors.Is.
func Reword(text string, causes ...error) error { return &reworded{text, causes} }

func (e *reworded) Error() string { return e.text }

type restated struct {
	text  string
	cause error
}

// Restate returns an error with that text. Unlike Reword, it lets errors.Is find the cause.
func Restate(text string, cause error) error { return &restated{text, cause} }

func (e *restated) Error() string { return e.text }
func (e *restated) Unwrap() error { return e.cause }

// ForDevice splits a device's error into what happened, and a sentence on what to check. Either may be empty.
func ForDevice(err error) (cause, advice string) { return split(err, systemAdvice(err).device) }

// ForUplink is ForDevice for an uplink's error.
func ForUplink(err error) (cause, advice string) { return split(err, systemAdvice(err).uplink) }

// split prefers the outermost hint that err carries to the system's advice.
func split(err error, system string) (cause, advice string) {
	if err == nil {
		return "", ""
	}
	cause = plain(err)
	for _, e := range chain(err) {
		if h, ok := e.(Hinter); ok && h.Hint() != "" { //nolint:errorlint // chain has unwrapped it
			return strings.ReplaceAll(cause, "; "+h.Hint(), ""), sentence(h.Hint())
		}
	}
	return cause, system
}

// chain lists err and all that is behind it, outermost first.
func chain(err error) []error {
	var causes []error
	switch e := err.(type) { //nolint:errorlint // this is the unwrapping
	case nil:
		return nil
	case *reworded:
		causes = e.causes
	case interface{ Unwrap() []error }:
		causes = e.Unwrap()
	case interface{ Unwrap() error }:
		causes = []error{e.Unwrap()}
	}
	all := []error{err}
	for _, cause := range causes {
		all = append(all, chain(cause)...)
	}
	return all
}

// plain is an error's text without the system calls, socket pairs and contexts that Go puts in it.
func plain(err error) string {
	text := err.Error()
	for _, e := range chain(err) {
		switch e := e.(type) { //nolint:errorlint // chain has unwrapped it
		case *net.OpError:
			if e.Op == "read" || e.Op == "write" {
				text = strings.ReplaceAll(text, e.Error(), e.Err.Error())
			}
		case *os.SyscallError:
			text = strings.ReplaceAll(text, e.Error(), e.Err.Error())
		}
	}
	return strings.ReplaceAll(text, context.DeadlineExceeded.Error(), "no answer in time")
}

func sentence(clause string) string {
	if !strings.ContainsAny(clause[len(clause)-1:], ".?") {
		clause += "."
	}
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + clause[size:]
}
