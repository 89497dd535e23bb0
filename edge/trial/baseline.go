package trial

// Baseline is how a site was before a change. It can be stored, for a trial that another process runs.
type Baseline struct {
	Site Site `json:"site"`
	// Flowing says that readings were coming out of the rules.
	Flowing bool `json:"flowing"`
}
