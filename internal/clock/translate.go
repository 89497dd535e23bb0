package clock

// MonoAt returns when the past moment s was on the monotonic clock of now. Across
// a reboot only the wall clock can tell, and ok is false unless it was trusted both times.
func (s Stamp) MonoAt(now Stamp) (mono int64, ok bool) {
	if s.Boot == now.Boot {
		return s.Mono, true
	}
	if s.Boot == 0 || s.Unsynced || now.Unsynced || s.Unix > now.Unix {
		return now.Mono, false
	}
	return now.Mono - (now.Unix - s.Unix), true
}
