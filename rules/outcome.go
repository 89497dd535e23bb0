package rules

// Relations that several kinds have. A relation is a named way out of a node, which the config links under `next`.
const (
	Success = "success"
	Failure = "failure"
	Other   = "other"
)

// Inner is the relation that leads to Traits.Targets. No config can spell it.
const Inner = "Inner"

// Outcome is how a message leaves a node.
type Outcome struct {
	relation  string
	otherwise fallback // if the relation leads nowhere
	err       error    // set if the node failed
}

// fallback is what becomes of a message that has no relation to follow.
type fallback uint8

const (
	goOn           fallback = iota
	goOnRestricted          // it carries on, but drives no action
	drop
	held     // the node keeps it
	called   // it goes to the node's inner target
	returned // it goes back to its caller, which leaves by the relation
)

var (
	// Passed leaves by `success`, or else goes to the next node.
	Passed = Outcome{relation: Success}
	// Held says that the node keeps the message. It must later call Continue on it, exactly once.
	Held = Outcome{otherwise: held}
	// Unmatched leaves by `other`, or else goes to the next node and drives no action.
	Unmatched = Outcome{relation: Other, otherwise: goOnRestricted}
	// Called runs the chain in Traits.Targets, and comes back.
	Called = Outcome{relation: Inner, otherwise: called}
)

// Leave leaves by a relation, or else goes to the next node.
func Leave(relation string) Outcome { return Outcome{relation: relation} }

// Drop leaves by a relation, which may be "", or else drops the message.
func Drop(relation string) Outcome { return Outcome{relation: relation, otherwise: drop} }

// Return goes back to the node that called this chain, and leaves that by a relation.
func Return(relation string) Outcome { return Outcome{relation: relation, otherwise: returned} }

// Failed counts a failure and leaves by `failure`, or else goes on as if it had passed. It is Passed if err is nil.
func Failed(err error) Outcome {
	if err == nil {
		return Passed
	}
	return Outcome{relation: Failure, otherwise: goOn, err: err}
}

// Restricted is Failed for a decision or an action.
// Unless `failure` is linked, the message is still buffered, but drives no action.
func Restricted(err error) Outcome {
	return Outcome{relation: Failure, otherwise: goOnRestricted, err: err}
}
