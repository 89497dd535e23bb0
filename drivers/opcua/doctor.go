//go:build !slim

package opcua

import (
	"context"
	"fmt"

	"tidegate/drivers"
)

// needs has doctor ask the server for its endpoints, which takes no session.
func needs(parsed drivers.Spec) drivers.Needs {
	s := parsed.(*spec)
	check := drivers.Check{Subject: "OPC UA server " + s.URL.Redacted()}
	check.Run = func(ctx context.Context) (string, error) {
		t, err := agree(ctx, &s.access, s.home, nil)
		if err != nil {
			return "", err
		}
		return t.String(), nil
	}
	return drivers.Needs{Checks: []drivers.Check{check}}
}

func (t terms) String() string {
	if t.own == nil {
		return "it answers, with no security"
	}
	return fmt.Sprintf("it offers %s, and its certificate is trusted. It must trust the gateway's: %s",
		describeEndpoint(t.endpoint), t.own)
}
