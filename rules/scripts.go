package rules

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/rules/script"
)

// ScriptFunc makes a call for a message, and waits for it while other devices' messages run. The script may keep
// the message's values. ran is false if the engine had no time for the call, in which case err is not the script's.
type ScriptFunc func(msg *Message, call script.Call) (result script.Result, ran bool, err error)

// Script checks a script that the node runs.
func (b *Builder) Script(at conf.Node, function *script.Function) ScriptFunc {
	b.scripted = true
	var err error
	// After one script has overrun, the config is refused already, and each such script takes seconds.
	if !b.c.scriptOverran {
		err = b.c.scripts.Check(function)
		b.c.scriptOverran = script.Overran(err)
	}
	switch {
	case errors.Is(err, script.ErrNoProcess):
		// A shortage of memory or processes must not keep the whole gateway from starting.
		at.Warnf("this script has not been checked: %v", err)
	case err != nil:
		at.Errorf("%v", err)
	case !strings.Contains(function.Body, "`") && configVariable().MatchString(function.Body):
		at.Warnf("`%s` is not expanded in a script", configVariable().FindString(function.Body))
	}
	return func(msg *Message, call script.Call) (script.Result, bool, error) {
		call.Function = function
		return msg.runScript(call)
	}
}

// configVariable matches what is likely to be meant as a variable of the config.
var configVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*\}`) })

func (msg *Message) runScript(call script.Call) (result script.Result, ran bool, err error) {
	w := msg.node.worker
	msg.owned = false
	call.Urgent = w.urgent(msg)
	notRun := w.await(func(ctx context.Context) time.Duration {
		result, err = w.scripts.Run(ctx, call)
		return result.Took
	})
	if notRun != nil {
		return script.Result{}, false, notRun
	}
	return result, true, err
}
