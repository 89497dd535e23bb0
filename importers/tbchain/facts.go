package tbchain

// facts are what holds for every message on a link.
type facts struct {
	kind     string // its type, if that is known
	sent     bool   // it has gone upstream as it is
	reshaped bool   // it may be other than a flat reading
	guarded  bool   // a node has had the chance to hold it back or change it
	retried  bool   // it is in a queue that retries for ever
	command  bool   // it may have begun as a request to a device
	reading  bool   // it may have begun as a device's reading, in the root chain
	changed  bool   // its content may be other than what arrived
	upToDate bool   // the telemetry that the server would have saved by now is the device's latest, which `lookup` gives
}

// and is what holds for the messages of two links together.
func (f facts) and(g facts) facts {
	if f.kind != g.kind {
		f.kind = ""
	}
	f.sent = f.sent && g.sent
	f.upToDate = f.upToDate && g.upToDate
	f.reshaped = f.reshaped || g.reshaped
	f.guarded = f.guarded || g.guarded
	f.retried = f.retried || g.retried
	f.command = f.command || g.command
	f.reading = f.reading || g.reading
	f.changed = f.changed || g.changed
	return f
}

// mayBeRequest reports whether no node has yet told the message from a request to a device, or replaced it.
func (f facts) mayBeRequest() bool { return f.kind == "" && !f.reshaped }

// guard is the facts of a message that has passed a node which could have held it back.
func (f facts) guard() facts {
	f.guarded = true
	return f
}

// as is the facts of a message that has been given other content.
func (f facts) as(kind string, reshaped bool) facts {
	f.kind = kind
	f.reshaped = reshaped
	f.sent = false
	f.guarded = true
	f.changed = true
	return f
}
