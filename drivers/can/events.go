//go:build !slim

package can

import (
	"fmt"
	"strings"
	"time"

	"tidegate/drivers/can/j1939"
	"tidegate/internal/message"
)

// The types of event.
const (
	faultEvent      = "fault"
	diagnosisEvent  = "faults"
	controllerEvent = "controller"
)

// recoveredAfter is how long a better state must last to be reported, so that a noisy bus does not flood the uplink.
const recoveredAfter = time.Minute

// takeFaults reports what has changed in a node's DM1. The whole list is also sent for the
// first one, which corrects whatever a receiver remembers from before a restart.
func (d *device) takeFaults(source byte, data []byte) {
	if !d.running {
		return
	}
	now, err := j1939.ParseDM1(data)
	if err != nil {
		d.feed.Reject(fmt.Errorf("source %d: %w", source, err))
		return
	}
	d.feed.Heard()
	before, known := d.diagnoses[source]
	d.diagnoses[source] = now
	changed := !known || before.Lamps != now.Lamps
	for _, fault := range before.Faults {
		if !now.Has(fault.Code) {
			d.reportFault(source, fault, false)
			changed = true
		}
	}
	for _, fault := range now.Faults {
		if !before.Has(fault.Code) {
			d.reportFault(source, fault, true)
			changed = true
		}
	}
	if changed {
		d.reportDiagnosis(source, now)
	}
}

func boolField(name string, b bool) message.Field {
	return message.Field{Name: name, Value: message.BoolValue(b)}
}

func (d *device) reportFault(source byte, fault j1939.Fault, isActive bool) {
	fields := []message.Field{
		message.IntField("source", int64(source)),
		message.TextField("code", fault.String()),
		boolField("active", isActive),
		message.IntField("fmi", int64(fault.FMI)),
	}
	if !fault.Legacy {
		fields = append(fields, message.IntField("spn", int64(fault.SPN)))
	}
	if fault.Occurrences != j1939.UnknownOccurrences {
		fields = append(fields, message.IntField("occurrences", int64(fault.Occurrences)))
	}
	d.feed.Alert(faultEvent, fields...)
}

func (d *device) reportDiagnosis(source byte, diagnosis j1939.Diagnosis) {
	var codes []string
	for _, fault := range diagnosis.Faults {
		codes = append(codes, fault.String())
	}
	d.feed.Alert(diagnosisEvent,
		message.IntField("source", int64(source)),
		message.IntField("count", int64(len(codes))),
		message.TextField("codes", strings.Join(codes, " ")),
		boolField("malfunction_lamp", diagnosis.Lamps.Malfunction),
		boolField("stop_lamp", diagnosis.Lamps.Stop),
		boolField("warning_lamp", diagnosis.Lamps.Warning),
		boolField("protect_lamp", diagnosis.Lamps.Protect))
}

// reportController tells of the worst state since the last poll. The caller holds the bus's lock.
func (d *device) reportController(now time.Time) {
	c := d.bus.controller
	present := c.state
	c.state = max(d.worst, present)
	d.worst = present
	if c.state >= d.reported {
		d.reportedHeld = now
	}
	if c.state == warning || c.state == passive {
		// Frames are being damaged, and this puts the reason in the status.
		d.feed.Reject(c.fault())
	}
	if c.state > d.reported || now.Sub(d.reportedHeld) >= recoveredAfter {
		d.reported = c.state
		d.reportedHeld = now
		d.feed.Alert(controllerEvent, message.TextField("interface", c.name), message.TextField("state", c.state.String()))
	}
}
