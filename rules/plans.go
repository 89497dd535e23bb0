package rules

import "tidegate/internal/message"

// plans caches what depends only on a schema, and a node or a name.
type plans struct {
	cached map[planKey]any
	names  int // in their schemas, which they keep in memory
}

type planKey struct {
	schema *message.Schema
	node   *compiledNode
	name   string
}

const maxPlannedNames = 1 << 18

func planned[T any](w *worker, key planKey, build func() T) T {
	plan, ok := w.plans.cached[key].(T)
	if !ok {
		if w.plans.cached == nil || w.plans.names > maxPlannedNames {
			w.plans = plans{cached: map[planKey]any{}}
		}
		plan = build()
		w.plans.cached[key] = plan
		w.plans.names += len(key.schema.Names) + 16
	}
	return plan
}

// PerSchema returns what build gives, and remembers that for other messages with the same type and names at this node.
func PerSchema[T any](msg *Message, build func() T) T {
	return planned(msg.node.worker, planKey{schema: msg.Schema, node: msg.node.compiledNode}, build)
}
