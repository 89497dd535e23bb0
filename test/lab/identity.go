package lab

// Identity is what tells a record from a repeat of another.
type Identity struct {
	Epoch string
	Seq   uint64
}

// Identity returns the record's identity.
func (r Record) Identity() Identity { return Identity{r.Epoch, r.Seq} }
