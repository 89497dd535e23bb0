package config

import (
	"errors"

	"tidegate/internal/conf"
)

// Away is a remote config as it is checked on a machine other than its gateway.
type Away struct {
	Redacted string
	Problems conf.Problems
	// Lacking lists the variables and files that only the gateway has. Each causes a problem, and may cause more.
	Lacking []conf.Reference
}

// CheckAway checks a remote config, and reads no variable or file of this machine.
func CheckAway(text string) (Away, error) {
	var away Away
	doc := conf.Parse(remoteName, []byte(text))
	doc.Permit = func(r conf.Reference) bool {
		if !r.Path {
			away.Lacking = append(away.Lacking, r)
		}
		return r.Path
	}
	c := decode(remoteName, doc, Whole, gatewaySettings{Name: "gateway"}, inMemory{})
	away.Problems, _ = errors.AsType[conf.Problems](doc.Err())
	var err error
	away.Redacted, err = c.Redacted()
	return away, err
}
