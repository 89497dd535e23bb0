package e2e

import (
	"testing"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestASharedAttributeIsNoWayRoundAPermissive(t *testing.T) {
	t.Parallel()
	server, address := startThingsBoard(t, tbsim.Options{})
	g := lab.NewGateway(t, `
devices:
  house:
    variables: {}
    points:
      ready: {initial: false, writable: true, shared: true}
      mark:  {initial: 0, writable: true, shared: true}
      fire:  {initial: 0, writable: true, shared: true, permissive: {when: ready, safe: 0}}
uplinks: {tb: {thingsboard: {url: "mqtt://%s", token: tok}}}`, address).Start()
	tbAwait(t, server, "house", "fire", "0")

	// A device's commands run in order, so a later one shows that the earlier is over.
	share := func(key, value string) {
		server.Share("house", key, value)
		tbAwait(t, server, "house", key, value)
	}
	share("mark", "1")
	server.Share("house", "fire", "40")
	share("ready", "true")
	tbAwait(t, server, "house", "fire", "0")

	// The attribute is fetched at the start, when the permissive would let it through.
	lab.Must(t, g.Stop())
	server.Share("house", "mark", "2")
	g.Start()
	tbAwait(t, server, "house", "mark", "2")
	tbAwait(t, server, "house", "fire", "0")

	share("fire", "40")
}
