package board

import (
	"context"
	"time"

	"tidegate/internal/message"
)

// supplyCheck is the time between looks at the under-voltage alarm. The kernel
// asks the firmware every 2 s, and the alarm covers only that span.
const supplyCheck = time.Second

// underVoltage reports whether a Raspberry Pi's supply is weak, or has dipped since the last poll.
func (p *probe) underVoltage() (message.Value, error) {
	file := p.alarmFile()
	if file == "" {
		return message.Value{}, nil
	}
	alarm, err := p.number(file, "")
	return message.BoolValue(alarm.Int() != 0 || p.dipped), err
}

func (p *probe) alarmFile() string {
	monitor := p.find("sys/class/hwmon/hwmon*/name", "rpi_volt")
	if monitor == "" {
		return ""
	}
	return monitor + "/in0_lcrit_alarm"
}

// watchSupply notes the dips between polls, until ctx ends.
func (d *device) watchSupply(ctx context.Context, alarmFile string) {
	checks := time.Tick(supplyCheck)
	for {
		select {
		case <-checks:
		case <-ctx.Done():
			return
		}
		if alarm, err := d.probe.number(alarmFile, ""); err == nil && alarm.Int() != 0 {
			d.dipped.Store(true)
		}
	}
}
