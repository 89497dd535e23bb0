package rules

import (
	"time"

	"tidegate/internal/message"
)

// AlarmEvent is the type of the message that reports a change of an alarm. Its
// values are alarm, state, severity, since, acknowledged and, where they apply, details and shelved_until.
const AlarmEvent = "alarm"

// Alarm is an active alarm.
type Alarm struct {
	Device       string        `json:"device"`
	Type         string        `json:"type"`
	Severity     string        `json:"severity"`
	Since        int64         `json:"since"` // Unix milliseconds
	Acknowledged bool          `json:"acknowledged"`
	ShelvedUntil int64         `json:"shelved_until,omitempty"` // Unix milliseconds; 0 if it is not shelved
	Details      message.Value `json:"details,omitzero"`
}

// NodeStats is what a node has done since it was started or last changed.
type NodeStats struct {
	ID        string        `json:"id"`
	Chain     string        `json:"chain"`
	Kind      string        `json:"kind"`
	Messages  int64         `json:"messages"`
	Failures  int64         `json:"failures"`
	Dropped   int64         `json:"dropped"`
	Waiting   int64         `json:"waiting"`
	Time      time.Duration `json:"time_ns"` // spent working, not waiting
	LastError string        `json:"last_error,omitempty"`
}

// Graph is a program's nodes, in file order, and the ways between them.
type Graph struct {
	Nodes []GraphNode `json:"nodes"`
	Edges []GraphEdge `json:"edges"`
}

// GraphNode is a node of a Graph.
type GraphNode struct {
	ID      string   `json:"id"` // its name, or else its chain and place, as in main.2
	Chain   string   `json:"chain"`
	Kind    string   `json:"kind"`
	Summary string   `json:"summary,omitempty"` // its main settings; never a secret
	For     []string `json:"for,omitempty"`
	Root    bool     `json:"root,omitempty"` // messages start here
}

// GraphEdge leads from one node to another, by their IDs.
type GraphEdge struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Relation string `json:"relation,omitempty"` // empty for the next node of the chain
}
