package provision

import _ "embed"

// Starter is a valid config that only turns the history on, with examples in its comments.
//
//go:embed starter.yaml
var Starter []byte
