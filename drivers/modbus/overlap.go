package modbus

import "tidegate/drivers"

// sameUnit returns two specs as Modbus's own, if what is written through the first may reach the unit of the second.
// Units 0 and 255 stand for any: they are a broadcast, or whatever answers at the address.
func sameUnit(through, to drivers.Spec) (a, b *spec, ok bool) {
	a, okA := through.(*spec)
	b, okB := to.(*spec)
	if !okA || !okB || a.URL.place != b.URL.place {
		return nil, nil, false
	}
	anyUnit := func(unit uint8) bool { return unit == 0 || unit == 255 }
	return a, b, a.Unit == b.Unit || anyUnit(a.Unit) || anyUnit(b.Unit)
}

func (s span) overlaps(o span) bool { return s.table.plain() == o.table.plain() && s.distance(o) < 0 }

// RawReaches reports whether a raw write of some values through one device may change a point of another, or of the same.
func RawReaches(through drivers.Spec, table string, address uint16, values int, to drivers.Spec, point string) bool {
	writer, owner, ok := sameUnit(through, to)
	if !ok {
		return false
	}
	t, err := writer.rawTable(table, address)
	slot, found := owner.schema.Slot(point)
	if err != nil || !found {
		return false
	}
	written := span{table: t, start: int(address), count: values * usualRegister / t.width()}
	return written.overlaps(owner.fields[slot].span)
}

// WritableAliases lists the writable points of one device whose writes change a point of another,
// or of the same. Two points that each have only some bits of a register are taken to be apart.
func WritableAliases(through, to drivers.Spec, point string) (aliases []*drivers.Point) {
	writer, owner, ok := sameUnit(through, to)
	if !ok {
		return nil
	}
	slot, _ := owner.schema.Slot(point)
	target := &owner.fields[slot]
	for i := range writer.fields {
		f := &writer.fields[i]
		if writer.points[i].Writable && f.overlaps(target.span) && (!f.partial() || !target.partial()) {
			aliases = append(aliases, &writer.points[i])
		}
	}
	return aliases
}
