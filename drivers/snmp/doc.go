// Package snmp reads and sets the objects of SNMP agents, with versions 1, 2c and 3.
//
// A reply is used only if it has the request's id and OIDs. A table's cell is read in the same
// request as its row's name, and a counter in the same as the agent's uptime. A set is sent at most once.
package snmp
