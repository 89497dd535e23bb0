package registers

import (
	"encoding/json"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"tidegate/drivers/modbus"
)

// blank reports whether a cell says nothing.
func blank(cell string) bool {
	return oneOf(strings.ToLower(cell), "", "-", "--", "---", "—", "/", "n/a", "na", "none", "null")
}

// isErrorValue reports whether a cell is what a spreadsheet shows for a formula that failed.
func isErrorValue(cell string) bool {
	return oneOf(cell, "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!") || strings.HasPrefix(cell, "###")
}

// isReserved reports whether a name says that the register holds nothing.
func isReserved(name string) bool {
	word := squash(name)
	return oneOf(word, "reserved", "reserve", "unused", "notused") || strings.HasPrefix(word, "reservedforfutur")
}

// typeWords lists what manuals call each type, squashed. "uint" and "int" lack a size.
var typeWords = [...]struct{ kind, words string }{
	{"uint16", "uint16 u16 ui16 word ushort unsignedshort unsigned16 unsignedint16 int16u 16uint 16bitunsigned " +
		"unsigned16bit 16bitunsignedinteger enum16 bitfield16 16bitflags acc16"},
	{"int16", "int16 i16 s16 sint16 short signedshort signed16 signedint16 int16s 16int 16bitsigned signed16bit " +
		"16bitsignedinteger"},
	{"uint32", "uint32 u32 ui32 dword udint ulong unsignedlong unsigned32 unsignedint32 int32u 32uint 32bitunsigned " +
		"unsigned32bit 32bitunsignedinteger enum32 bitfield32 32bitflags acc32"},
	{"int32", "int32 i32 s32 sint32 dint long signedlong signed32 signedint32 int32s 32int 32bitsigned signed32bit " +
		"32bitsignedinteger"},
	{"uint64", "uint64 u64 ui64 ulint qword lword unsigned64 int64u 64uint acc64"},
	{"int64", "int64 i64 s64 sint64 lint signed64 int64s 64int"},
	{"uint8", "uint8 u8 byte usint 8bit 8uint 8bitflags enum8"},
	{"int8", "int8 i8 s8 8int"},
	{"float16", "float16 f16 half 16float"},
	{"float32", "float32 f32 fp32 float real single ieee754 ieee754float floatingpoint 32float 32bitfloat"},
	{"float64", "float64 f64 fp64 double lreal 64float 64bitfloat"},
	{"bool", "bool boolean bit 1bit"},
	{"string", "string str ascii char text utf8 visiblestring"},
	{"bcd16", "bcd16"},
	{"bcd32", "bcd32"},
	{"uint", "uint unsigned unsignedint unsignedinteger"},
	{"int", "int integer signed signedint signedinteger"},
	{"skip", "reserved pad padding"},
}

var typeIndex = sync.OnceValue(func() map[string]string {
	index := map[string]string{}
	for _, t := range typeWords {
		for word := range strings.FieldsSeq(t.words) {
			index[word] = t.kind
		}
	}
	return index
})

// knownType reads a type, less the length of a text. It returns "" for a word that
// it does not know, and for an array or anything else in brackets after a number's type.
func knownType(cell string) string {
	if kind := typeIndex()[squash(cell)]; kind != "" {
		return kind
	}
	word, inBrackets, _ := strings.Cut(cell, "[")
	kind := typeIndex()[squash(word)]
	switch {
	case kind == "string" || oneOf(strings.TrimRight(squash(word), "0123456789"), "string", "str", "ascii", "char"):
		return "string"
	case kind == "skip" || inBrackets == "1]":
		return kind
	}
	return ""
}

// tableNamed reads a table from words. It returns 0 if they name none, or several.
func tableNamed(cell string) (table modbus.Table) {
	word := squash(cell)
	has := func(part string) bool { return strings.Contains(word, part) }
	for t, named := range [...]bool{
		modbus.Coil:     has("coil"),
		modbus.Discrete: has("discreteinput") || has("inputstatus") || oneOf(word, "discrete", "discretes", "di", "1x"),
		modbus.Holding:  has("holding") || oneOf(word, "hr", "4x"),
		modbus.Input:    has("inputreg") || oneOf(word, "input", "inputs", "ir", "3x"),
	} {
		if named && table != 0 {
			return 0
		}
		if named {
			table = modbus.Table(t)
		}
	}
	return table
}

// headingWords are those by which a heading speaks of a table, and not of a cooling coil or a holding torque.
var headingWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(holding|input)[ _-]?reg|discrete[ _-]?input|input[ _-]?status|` +
		`\bcoil[ _-]?(status|reg|addr)|` +
		`^\W*((read|write|output|digital|modbus)\W+)*(coils?|holdings?|inputs?|discretes?|hr|ir|di|[134]x)\W*($|[(\[])|` +
		`\b[0134]xxx|\b(fc|function( code)?):? ?(0x)?0?[1-4]\b`)
})

// headingTable returns the table that a heading names, or 0.
func headingTable(heading string) modbus.Table { return tableOf(headingWords().FindString(heading)) }

// tablePrefix finds the digit that a table's register numbers begin with, as in "4xxxx".
// It is no function code: 4x is read with 3.
var tablePrefix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\b(?:[134]x|0xx|0x$)`) })

var functionCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(0x)?([0-9]+)(?:\.0+)?`) })

// tableOf also reads prefixes, and function codes as in "0x03", "FC4" and "03/06/16". Of 3 and 4 together it takes the first.
func tableOf(cell string) modbus.Table {
	if table := tableNamed(cell); table != 0 {
		return table
	}
	if prefix := tablePrefix().FindString(cell); prefix != "" {
		table, _, _ := modbus.ParseNumber(prefix[:1] + "0001")
		return table
	}
	var table modbus.Table
	for _, match := range functionCodes().FindAllStringSubmatch(cell, -1) {
		code, _ := strconv.Atoi(match[2])
		switch {
		case code >= 1 && code <= 4:
			return modbus.Table(code)
		case code == 5 || code == 15:
			table = modbus.Coil
		case code == 6 || code == 16 || code == 10 && match[1] != "":
			table = modbus.Holding
		}
	}
	return table
}

// orderOf returns "" for words such as "little endian", by which vendors mean different things.
func orderOf(cell string) string {
	switch word := squash(cell); word {
	case "abcd", "cdab", "badc", "dcba":
		return strings.ToUpper(word)
	case "bebe", "big", "bigendian", "be", "highwordfirst", "mswfirst", "mostsignificantwordfirst",
		"highbytefirst", "msbfirst", "mostsignificantbytefirst":
		return "ABCD"
	case "bele", "wordswap", "wordswapped", "lowwordfirst", "lswfirst", "leastsignificantwordfirst":
		return "CDAB"
	case "lebe", "byteswap", "byteswapped":
		return "BADC"
	case "lele":
		return "DCBA"
	}
	return ""
}

// mayWrite reads a cell of the access column.
func mayWrite(header, cell string) bool {
	word := squash(cell)
	if strings.HasPrefix(squash(header), "writ") && oneOf(word, "true", "yes", "y", "x", "1") {
		return true
	}
	return oneOf(word, "rw", "wr", "w", "wo", "readwrite", "write", "writeonly", "writable")
}

var enumEntry = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-?[0-9]+) ?(?:=|:| -) ?(\pL.*|[0-9].*\pL.*)$`)
})

// enumOf reads "0=Off;1=On", "0 - Off, 1 - On" or JSON. It returns nil unless the whole cell is such a list.
func enumOf(cell string) map[int64]string {
	var enum map[int64]string
	if json.Unmarshal([]byte(cell), &enum) == nil {
		maps.DeleteFunc(enum, func(_ int64, name string) bool { return name == "" })
		return enum
	}
	enum = map[int64]string{}
	separator := ";"
	if !strings.Contains(cell, separator) {
		separator = ","
	}
	for entry := range strings.SplitSeq(strings.TrimSuffix(cell, separator), separator) {
		match := enumEntry().FindStringSubmatch(strings.TrimSpace(entry))
		if match == nil {
			return nil
		}
		number, err := strconv.ParseInt(match[1], 10, 64)
		if err != nil || enum[number] != "" {
			return nil
		}
		enum[number] = match[2]
	}
	if len(enum) < 2 {
		return nil
	}
	return enum
}
