package sunspec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tidegate/drivers/modbus"
	"tidegate/importers/convert"
)

const whereModelsAre = "SunSpec publishes the definitions at https://github.com/sunspec/models; " +
	"name that folder, or the models' files, after the URL"

// errMisfit says that a device's model is not laid out as its definition is.
var errMisfit = errors.New("it does not fit its definition")

// FromDevice makes a profile of what a device has. If only is not empty, it lists the models to take.
func FromDevice(read modbus.RegisterReader, library *Library, only []int, o Options) (*convert.Profile, error) {
	chain, err := modbus.FindSunSpec(read)
	if len(chain) == 0 {
		return nil, err
	}
	p := &profile{Options: o}
	if err != nil {
		p.note("the device may have more models than these: %v", err)
	}
	var found, undefined []string
	for _, header := range chain {
		found = append(found, strconv.Itoa(int(header.ID)))
		if len(only) > 0 && !slices.Contains(only, int(header.ID)) {
			continue
		}
		d, err := library.find(header.ID)
		if err != nil {
			return nil, err
		}
		if d == nil {
			undefined = append(undefined, strconv.Itoa(int(header.ID)))
			continue
		}
		if err := p.addFromDevice(read, d, header); err != nil {
			return nil, fmt.Errorf("model %d at %d: %w", header.ID, header.Address, err)
		}
	}
	has := "the device has models " + strings.Join(found, ", ")
	for _, id := range only {
		if !slices.Contains(found, strconv.Itoa(id)) {
			return nil, fmt.Errorf("%s, and not %d", has, id)
		}
	}
	if len(undefined) > 0 {
		p.note("left out, for lack of a definition: model %s. %s", strings.Join(undefined, ", "), whereModelsAre)
	}
	p.Notes = slices.Insert(p.Notes, 0, has)
	return p.finish()
}

func (p *profile) addFromDevice(read modbus.RegisterReader, d *Definition, header modbus.Model) error {
	m, err := layOutOnDevice(read, d, header)
	if errors.Is(err, errMisfit) {
		p.note("left out model %d at %d: %v", header.ID, header.Address, err)
		return nil
	}
	if err != nil {
		return err
	}
	p.models = append(p.models, m)
	if p.All {
		return nil
	}
	held := map[*point][]uint16{}
	wanted := slices.DeleteFunc(slices.Clone(m.points), func(pt *point) bool { return pt.leftOut || pt.expected != nil })
	if err := fetch(read, wanted, held); err != nil {
		return err
	}
	p.leaveOutUnimplemented(m, wanted, held)
	return nil
}

func layOutOnDevice(read modbus.RegisterReader, d *Definition, header modbus.Model) (*model, error) {
	length := int(header.Length)
	end := int(header.Address) + headerSize + length
	var readErr error
	m, err := layOut(d, int(header.Address), func(m *model, g *group, holder *point) (int, bool, error) {
		switch {
		case holder == nil && g.flatSize() == 0:
			return 0, false, fmt.Errorf("nothing gives the count of group %.60q", g.Name)
		case holder == nil:
			return max(0, end-m.end) / g.flatSize(), true, nil
		case holder.expected != nil:
			return holder.expected.min, true, nil
		}
		var values []uint16
		values, readErr = read(holder.address, 1)
		if readErr != nil {
			return 0, false, readErr
		}
		if int(values[0]) > length {
			return 0, false, fmt.Errorf("its count %.60s is %d", holder.Name, values[0])
		}
		return int(values[0]), true, nil
	})
	switch {
	case readErr != nil:
		return nil, readErr
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errMisfit, err)
	}

	if !fitsLength(d, m, length) {
		return nil, fmt.Errorf("%w, by which it has %d registers and not %d; the device may follow another revision",
			errMisfit, m.length(), length)
	}
	m.points[1].expected = &bounds{min: length, max: length}
	return m, nil
}

// fitsLength reports whether a model, as it is laid out, agrees with the length that the device gives it.
func fitsLength(d *Definition, m *model, length int) bool {
	spare := length - m.length()
	if spare <= 0 {
		return -spare <= m.padding
	}
	// A device may keep room for more of a model's one group than it has now.
	groups := d.Group.Groups
	if len(groups) != 1 || !groups[0].varies() {
		return false
	}
	size := groups[0].flatSize()
	return size > 0 && spare%size == 0
}

// fetch reads the points' registers into held, never splitting one. Those that the device refuses stay out of it.
func fetch(read modbus.RegisterReader, points []*point, held map[*point][]uint16) error {
	if len(points) == 0 {
		return nil
	}
	first := points[0]
	last := points[len(points)-1]
	if count := last.address + last.Size - first.address; count <= maxRegisters {
		values, err := read(first.address, count)
		switch {
		case err == nil:
			for _, p := range points {
				offset := p.address - first.address
				held[p] = values[offset : offset+p.Size]
			}
			return nil
		case !modbus.LacksAddress(err):
			return err
		case len(points) == 1:
			return nil
		}
	}
	half := len(points) / 2
	if err := fetch(read, points[:half], held); err != nil {
		return err
	}
	return fetch(read, points[half:], held)
}

// leaveOutUnimplemented keeps what may only be lacking for now: a point that every device must have, and a total at 0.
func (p *profile) leaveOutUnimplemented(m *model, points []*point, held map[*point][]uint16) {
	var kept, lacking []string
	needed := map[*point]bool{}
	for _, pt := range points {
		registers, answered := held[pt]
		scaled := pt.exponent == nil || implemented(pt.exponent, held[pt.exponent])
		hasValue := scaled && implemented(pt, registers)
		mayGetOne := answered && pt.Type != "sunssf" && (pt.Mandatory == "M" || scaled && pt.isAccumulator())
		if !hasValue && !mayGetOne {
			pt.leftOut = true
			continue
		}
		if !hasValue {
			kept = append(kept, pt.name)
		}
		needed[pt.exponent] = true
	}
	for _, pt := range points {
		if needed[pt] {
			pt.leftOut = false
		}
		if pt.leftOut {
			lacking = append(lacking, pt.name)
		}
	}
	if lacking != nil {
		p.note("model %d: left out, as not implemented: %s", m.id, listed(lacking))
	}
	if kept != nil {
		p.note("model %d: kept, though without a value now: %s", m.id, listed(kept))
	}
}

// implemented reports whether registers hold something other than the type's mark for "not implemented".
func implemented(p *point, registers []uint16) bool {
	if registers == nil {
		return false
	}
	var bits uint64
	for _, r := range registers {
		bits = bits<<16 | uint64(r)
	}
	switch p.Type {
	case "string":
		return registers[0]>>8 != 0
	case "ipaddr", "ipv6addr":
		return slices.Max(registers) != 0
	case "eui48":
		return slices.Min(registers[1:]) != 0xFFFF
	case "float32":
		return !math.IsNaN(float64(math.Float32frombits(uint32(bits))))
	case "float64":
		return !math.IsNaN(math.Float64frombits(bits))
	case "raw16":
		return true
	}
	mark, _ := strconv.ParseUint(p.dataType().noValue, 0, 64)
	return bits != mark
}

func listed(names []string) string { return convert.Listed(names, 40) }
