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

// Script checks a script that the node will run with Message.RunScript.
func (b *Builder) Script(at conf.Node, function *script.Function) {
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
}

// configVariable matches what is likely to be meant as a variable of the config.
var configVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*\}`) })

// RunScript makes a call for the message, and waits for it while other devices' messages run.
// ran is false if the engine had no time for the call, in which case err is not the script's.
func (msg *Message) RunScript(call script.Call) (result script.Result, ran bool, err error) {
	w := msg.node.worker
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
