package command

// Versions is the result of `versions`: what runs, and what became of the last changes to it.
type Versions struct {
	Version  string       `json:"version"`
	Platform string       `json:"platform"`        // such as linux/arm64
	Allow    []Permission `json:"allow,omitempty"` // the caller's
	Config   string       `json:"config"`          // local, remote or trial
	Tag      string       `json:"tag,omitempty"`   // of the accepted remote config
	Tried    TriedConfig  `json:"tried,omitzero"`
	Update   *TriedUpdate `json:"update,omitempty"` // nil if updates are off
}

// TriedConfig is the last change of the config that came with a tag.
type TriedConfig struct {
	Tag    string `json:"tag"`
	State  string `json:"state"` // on_trial, accepted or rolled_back
	Reason string `json:"reason,omitempty"`
	Same   bool   `json:"same,omitempty"` // it changed nothing, and so had no trial
}

// TriedUpdate is the last update of the software.
type TriedUpdate struct {
	State    string `json:"state"`
	UnderWay bool   `json:"under_way,omitempty"`
	Version  string `json:"version,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// CheckedConfig is the result of `config.check`.
type CheckedConfig struct {
	Changed  bool     `json:"changed"`
	YAML     string   `json:"yaml"` // as `config.get` would give it
	Warnings []string `json:"warnings,omitempty"`
}
