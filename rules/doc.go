// Package rules compiles the chains of a config and runs messages through them.
//
// Every message that enters is in the end emitted or settled. A device's
// messages run in order, and a node that waits holds up no other message.
//
// The gateway uses [Compile], [Engine] and [Simulation]. The kinds of node are in
// package nodes, and are written with six nouns:
//
//   - A [Kind] is a row in the table of nodes.
//   - A [Builder] reads one node's settings. Its [Traits] tell the checks what the node does.
//   - A [Step] is the result: what the node does to each message. It never changes.
//   - A [Node] is a step at work. It has the clock, the timers and all that is remembered.
//   - A [Message] is on its way through the nodes.
//   - An [Outcome] says how a message leaves a node.
//
// Most nodes need only these:
//
//   - To build: [Builder.Needs], [Builder.Makes], [Builder.Expression], [Builder.Template] and [Builder.Describe].
//   - For values: Get, [Message.Set], [Message.Eval], [Message.Test] and [Message.Expand].
//   - To remember: [PerDevice], or [Kept] for what must outlast a crash.
//   - For time: [Node.Now] and [Node.At].
//
// The rest reaches what the engine holds for all nodes:
//
//   - To write, look a value up, list alarms or run a script, ask the builder for the function that does
//     it: [Builder.Write], [Builder.Lookup], [Builder.Alarms] or [Builder.Script]. That has the config checked too.
//   - To raise and clear alarms: [Node.Alarm], [Message.MayRaise] and [Message.ChangeAlarm].
//   - To send more messages: [Node.NewMessage], [Message.Copies] or [Message.Branch].
//   - To keep a message for later: [Hold], and then [Message.Continue].
//
// What can be written without the engine's own state belongs in package nodes.
//
// Steps and their timers run one at a time, so they need no locks. They must not
// block: slow work goes through [Node.Go]. A time that is an int64 is in
// milliseconds on the monotonic clock, like Node.Now().Mono.
package rules
