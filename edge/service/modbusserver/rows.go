package modbusserver

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/drivers/register"
	"tidegate/internal/order"
)

// Row is a value that clients can reach, described for the author of an HMI.
type Row struct {
	ID   uint8 // of the unit
	Slot modbus.Slot
	register.Description
	Device   string
	Point    drivers.Point // only a name if it is not declared
	Writable bool
	IfBad    string // what a read gives if there is no good value
}

// Rows lists the points of the maps, and those declared for the devices that requests pass through to.
// specOf returns a device's spec, or nil.
func (c *Config) Rows(specOf func(device string) drivers.Spec) (rows []Row) {
	for _, u := range c.units {
		if u.device != "" {
			rows = append(rows, u.deviceRows(specOf(u.device))...)
		}
		for _, p := range u.points {
			rows = append(rows, p.row(u.id, specOf(p.device)))
		}
	}
	order.Stable(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Slot.Table(), b.Slot.Table()), a.Slot.Start()-b.Slot.Start())
	})
	return rows
}

func (u *unitConfig) deviceRows(spec drivers.Spec) (rows []Row) {
	slots, _ := modbus.Slots(spec)
	points, _ := spec.Points()
	for i, slot := range slots {
		row := Row{
			ID:          u.id,
			Slot:        slot,
			Description: slot.Describe(),
			Device:      u.device,
			Point:       points[i],
			Writable:    u.writable && points[i].Writable,
			IfBad:       "as the device",
		}
		if points[i].ScaledBy != "" {
			row.Scale = strings.TrimSpace(row.Scale + " by " + points[i].ScaledBy)
		}
		rows = append(rows, row)
	}
	return rows
}

func (p *pointConfig) row(id uint8, spec drivers.Spec) Row {
	point, _ := declaredPoint(spec, p.name)
	row := Row{
		ID:          id,
		Slot:        p.Slot,
		Description: p.Describe(),
		Device:      p.device,
		Point:       point,
		Writable:    p.writable,
		IfBad:       "exception 4",
	}
	if p.sentinel != nil && p.Table().Bits() {
		row.IfBad = strconv.Itoa(int(p.sentinel[0]))
	} else if p.sentinel != nil {
		var words []string
		for _, word := range p.sentinel {
			words = append(words, fmt.Sprintf("0x%04X", word))
		}
		row.IfBad = strings.Join(words, " ")
	}
	return row
}
