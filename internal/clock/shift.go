package clock

// Shifted returns the stamp of the moment that many milliseconds after s.
func (s Stamp) Shifted(milliseconds int64) Stamp {
	s.Unix += milliseconds
	s.Mono += milliseconds
	return s
}
