package lab

import (
	"encoding/json"

	"tidegate/hub/overview"
)

// Gateways is what `tidegate-hub gateways` lists.
func (h *Hub) Gateways(args ...string) (list []overview.Gateway) {
	h.t.Helper()
	Must(h.t, json.Unmarshal([]byte(h.CLI(append([]string{"gateways", "--json"}, args...)...)), &list))
	return list
}
