package tbgateway

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/convert"
)

// tableOf is the table that a function reads or writes, or empty.
func tableOf(function int) string {
	switch function {
	case 1, 5, 15:
		return "coil"
	case 2:
		return "discrete"
	case 3, 6, 16:
		return "holding"
	case 4:
		return "input"
	}
	return ""
}

// point lays out an entry as the Python gateway does, or reports why not and returns nil.
func (s *slave) point(e entry) *point {
	p := &point{key: e.tag, layout: convert.Flow{tableOf(e.function), e.address}, writable: e.writes()}
	width := 1
	var err error
	isBits := slices.Contains([]string{"bit", "bits", "coil", "coils"}, e.kind)
	switch {
	case tableOf(e.function) == "":
		err = fmt.Errorf("function %d is not one for coils or registers", e.function)
	case e.function == 5:
		if !isBits {
			s.Say(convert.Differs, e.subject, "true or 1 sets the coil, where the Python gateway took the top bit of a %s",
				e.kind)
		}
	case isBits && e.writes():
		width, err = s.writtenBits(e, p)
	case isBits:
		err = s.readBits(e, p)
	case e.onBits():
		err = fmt.Errorf("coils cannot be a %s", e.kind)
	case e.kind == "string" || e.kind == "bytes":
		width = e.count
		err = s.text(e, p)
	default:
		width, err = s.number(e, p)
	}
	if err == nil && e.address+width > 1<<16 {
		err = errors.New("it runs past the last address")
	}
	if err != nil {
		s.Say(convert.NotImported, e.subject, "%v", err)
		return nil
	}
	if e.function == 6 && width > 1 {
		p.writeWith = "single"
		s.Say(convert.Differs, e.subject, "all %d registers are written, one at a time; the Python gateway wrote only the first",
			width)
	} else if e.function >= 15 && width == 1 {
		p.writeWith = "multiple"
	}
	return p
}

func (s *slave) text(e entry, p *point) error {
	if e.count > 123 {
		return errors.New("it is too long for one request")
	}
	if e.kind == "bytes" {
		p.layout = append(p.layout, "type", "hex", "length", 2*e.count)
		return nil
	}
	s.noteOnce("string", "text ends at the first NUL and is trimmed; bytes that are not UTF-8 are not sent as hex")
	p.layout = append(p.layout, "type", "string", "length", 2*e.count)
	return nil
}

// numberClass reads the name of a type, less its size. It is empty for one that is no number.
func numberClass(name string) string {
	switch name {
	case "int", "integer", "long", "word", "dword", "dword/integer":
		return "int"
	case "uint", "unsigned", "unsigned int", "unsigned integer":
		return "uint"
	case "float", "double":
		return "float"
	}
	return ""
}

// number returns the width in registers.
func (s *slave) number(e entry, p *point) (int, error) {
	name := strings.TrimLeft(e.kind, "0123456789")
	class := numberClass(name)
	size := 16 * e.count
	if digits := strings.TrimSuffix(e.kind, name); digits != "" {
		size, _ = strconv.Atoi(digits)
	}
	switch {
	case class == "" || !slices.Contains([]int{8, 16, 32, 64}, size) || size == 8 && class == "float":
		return 0, fmt.Errorf("the Python gateway has no type %s of %d bits", e.kind, size)
	case size > 16*e.count && !e.writes():
		return 0, fmt.Errorf("a %s does not fit in an objectsCount of %d, so the Python gateway never sent it", e.kind, e.count)
	}
	p.layout.Set("type", fmt.Sprint(class, size))
	swapWords := s.swapWords && size > 16
	switch {
	case size == 8:
		p.layout.Set("byte", "high")
		if e.writes() {
			s.Say(convert.Differs, e.subject, "the register's low byte is kept, where the Python gateway cleared it")
		}
	case s.swapBytes && swapWords:
		p.layout.Set("order", "DCBA")
	case s.swapBytes:
		p.layout.Set("order", "BADC")
	case swapWords:
		p.layout.Set("order", "CDAB")
	}
	p.float = class == "float"
	if p.float && e.writes() {
		p.more.Set("round", 6)
	} else if e.writes() {
		s.noteOnce("writes",
			"a value that an integer register cannot hold, such as 2.5, is refused; the Python gateway cut it short")
	}
	return max(1, size/16), nil
}

// adjust adds the rounding, scaling and variants of a value that is read.
func (s *slave) adjust(e entry, p *point) {
	factor := 1.0
	isNumber := !e.onBits() && !slices.Contains([]string{"string", "bytes", "bit", "bits"}, e.kind)
	divider := e.Number("divider")
	multiplier := e.Number("multiplier")
	wasFloat := p.float
	switch {
	case !isNumber:
		if !e.onBits() && (divider.Float() != 1 && divider.Good() || multiplier.Float() != 1 && multiplier.Good()) {
			s.Say(convert.Differs, e.subject, "a %s is not scaled", e.kind)
		}
	case divider.Good() && divider.Float() != 0:
		p.more.Set("divide", divider)
		factor = 1 / divider.Float()
		p.float = true
		s.round(e, p, wasFloat, factor)
	case multiplier.Good() && multiplier.Float() != 0 && multiplier.Float() != 1:
		p.more.Set("scale", multiplier)
		factor = multiplier.Float()
		p.float = p.float || multiplier.Places() > 0
		s.round(e, p, wasFloat, factor)
	default:
		s.round(e, p, wasFloat, factor)
	}
	e.Ignore("round")
	if variants := e.Object.Object("variants"); len(variants.Keys()) > 0 {
		s.variants(e, p, variants, factor == 1 && !p.float)
	}
}

// round moves the Python gateway's rounding of a float, which comes before scaling, to after it.
func (s *slave) round(e entry, p *point, isFloat bool, factor float64) {
	if !isFloat {
		return
	}
	s.noteOnce("floats",
		"a float32 is sent in the fewest digits that identify it, as 26976.713 where the Python gateway sent 26976.712891")
	shift := math.Log10(math.Abs(factor))
	places := e.Int("round", 6, -18, 18) - int(math.Round(shift))
	p.more.Set("round", min(max(places, 0), 18))
	if math.Abs(shift-math.Round(shift)) > 1e-9 || places < 0 || places > 18 {
		s.Say(convert.Differs, e.subject, "it is rounded after scaling and not before, so its last digit may differ")
	}
}

func (s *slave) variants(e entry, p *point, variants convert.Object, plain bool) {
	var enum convert.Flow
	for _, key := range variants.Keys() {
		raw := strings.NewReplacer("True", "1", "False", "0").Replace(key)
		_, err := strconv.ParseInt(raw, 10, 64)
		if err != nil || !plain || slices.Contains(p.layout, "length") || slices.Contains(p.layout, "bit_list") {
			s.Say(convert.Differs, e.subject, "its variants are left out, since only an unscaled integer or a bit can have names")
			return
		}
		enum = append(enum, raw, variants.Text(key, ""))
	}
	p.more.Set("enum", enum)
}

// lastOf is Python's list[len(list)-n:].
func lastOf(list []int, n int) []int {
	from := len(list) - n
	if from < 0 {
		from = max(0, from+len(list))
	}
	return list[from:]
}

// registerBits is the order in which the Python gateway lists a register's bits.
var registerBits = []int{8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7}

// reversedByEight lists n coils as the Python gateway does: backwards in each group of eight.
func reversedByEight(n int) (list []int) {
	for i := range n {
		list = append(list, i^7)
	}
	return list
}

func (s *slave) readBits(e entry, p *point) error {
	asInt := e.Text("bitTargetType", "bool") != "bool"
	list := lastOf(registerBits, e.count)
	if e.onBits() {
		list = lastOf(reversedByEight(min(16, (e.count+7)&^7)), e.count)
	}
	single := e.count == 1 || e.Has("bit")
	if !e.onBits() || e.count > 1 {
		s.noteOnce("bits", "the Python gateway numbers bits in its own way (one bit of a register is bit 7, "+
			"and coils come backwards); `bit` and `bit_list` keep its values, so check them against the manual")
	}
	if single {
		index := min(e.Int("bit", 0, 0, 2000), len(list)-1)
		s.oneBit(e, p, list[index], asInt || e.Has("bit"))
		return nil
	}
	if e.onBits() && e.count > 8 && e.count != 16 {
		if e.count > 64 {
			return errors.New("a list holds at most 64 coils")
		}
		list = slices.DeleteFunc(reversedByEight((e.count+7)&^7), func(coil int) bool { return coil >= e.count })
		s.Say(convert.Differs, e.subject, "the list has all %d coils; the Python gateway lost some", e.count)
	}
	p.layout.Set("bit_list", list)
	if asInt {
		s.Say(convert.Differs, e.subject, "the list holds true and false, not 1 and 0")
	}
	return nil
}

func (s *slave) oneBit(e entry, p *point, bit int, asInt bool) {
	if !e.onBits() {
		p.layout.Set("bit", bit)
		if asInt {
			p.layout.Set("bits", 1)
		}
		return
	}
	p.layout[1] = e.address + bit
	if asInt {
		p.layout.Set("type", "uint16")
	}
	if bit >= e.count {
		s.Say(convert.Differs, e.subject, "`bit` picks coil %d, which the Python gateway did not read and always sent as 0",
			e.address+bit)
	}
}

// writtenBits returns the width in coils or registers.
func (s *slave) writtenBits(e entry, p *point) (int, error) {
	switch {
	case e.count > 64:
		return 0, errors.New("a list holds at most 64 bits")
	case e.count == 1 && e.onBits():
		return 1, nil
	case e.count == 1:
		// The Python gateway puts the number itself in the register, whichever bit the entry names.
		p.layout.Set("type", "bool")
		if e.Has("bit") {
			e.Ignore("bit")
			s.Say(convert.Note, e.subject,
				"the Python gateway ignores `bit` in a write, and sets the whole register to 0 or 1; so does this point")
		}
		s.noteOnce("bit writes",
			"one bit that is written to a register sets all of it to 0 or 1, and any other number is refused")
		return 1, nil
	}
	if e.count%16 != 0 {
		s.Say(convert.Differs, e.subject, "only the %d bits are written, where the Python gateway also cleared their neighbours",
			e.count)
	}
	if e.onBits() {
		p.layout.Set("bit_list", reversedByEight(e.count))
		return e.count, nil
	}
	width := (e.count + 15) / 16
	if width > 1 {
		p.layout.Set("type", fmt.Sprint("uint", 16*width))
	}
	var bits []int
	for i := range e.count {
		bits = append(bits, 16*(width-1-i/16)+registerBits[i%16])
	}
	p.layout.Set("bit_list", bits)
	return width, nil
}
