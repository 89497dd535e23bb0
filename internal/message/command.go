package message

import "time"

// CommandDeadline is how long after a command was sent a gateway may begin it.
// The hub counts on the same figure when it says that a command cannot run any more.
const CommandDeadline = 10 * time.Second
