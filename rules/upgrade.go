package rules

import (
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// restore takes up the state that the last process left.
func (w *worker) restore() {
	importFile(w, "alarms", convertAlarms)
	importFile(w, "attributes", convertAttributes)
	importFile(w, "counters", w.running.Load().convertCounters)
	w.alarms.restore(w.host.Store)
	w.onTrial = w.host.Store.Load(trialKey, &state.Value{})
	w.restoreShelves()
}

// importFile takes over a file of the first release. One that cannot be read is reported upstream.
func importFile[T any](w *worker, name string, convert func(T) map[state.Key]state.Record) {
	if w.host.State == "" {
		return
	}
	err := w.host.Store.Import(func() (map[state.Key]state.Record, error) {
		var contents T
		if err := w.host.State.Load(name, &contents); err != nil {
			return nil, err
		}
		return convert(contents), nil
	}, w.host.State.Path(name))
	if err != nil {
		w.host.Log.Error("the saved state of the rules is lost; remove the file", "error", err)
		w.report("rules_state_lost", "", message.TextField("file", name), message.TextField("reason", err.Error()))
	}
}

func convertAlarms(alarms []activeAlarm) map[state.Key]state.Record {
	records := map[state.Key]state.Record{}
	for _, a := range alarms {
		records[a.key(alarmOwner)] = &a
	}
	return records
}

type legacyAttributes struct {
	Client map[string]message.Value `json:"client"`
	Shared map[string]message.Value `json:"shared"`
}

func convertAttributes(devices map[string]legacyAttributes) map[state.Key]state.Record {
	records := map[state.Key]state.Record{}
	for name, a := range devices {
		records[attributesKey(name)] = &attributes{client: a.Client, set: a.Shared}
	}
	return records
}

// legacyCounters is the first release's file of deltas and totals.
type legacyCounters struct {
	Final   bool                                `json:"final"` // no reading was processed after it was saved
	Devices map[string]map[string]LegacyCounter `json:"devices"`
}

// LegacyCounter is what the first release stored for a delta or a total.
type LegacyCounter struct {
	Last  message.Value `json:"last"`
	Total message.Value `json:"total"`
	Area  message.Value `json:"area"`
	// Behind says that readings may have been processed after it was saved.
	Behind bool `json:"-"`
}

func (p *Program) convertCounters(file legacyCounters) map[state.Key]state.Record {
	records := map[state.Key]state.Record{}
	for device, counters := range file.Devices {
		for name, c := range counters {
			c.Behind = !file.Final
			if c.Total.Good() {
				records[state.Key{Owner: namedOwner, Device: device, Name: name}] = p.kind("total").Upgrade(c)
			} else {
				records[state.Key{Owner: nodeOwner, Device: device, Name: name}] = p.kind("delta").Upgrade(c)
			}
		}
	}
	return records
}
