package sunspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"tidegate/internal/conf"
)

// Definition is a model in SunSpec's JSON format.
type Definition struct {
	ID    uint16
	Group group
}

type group struct {
	Name   string
	Count  numberOrName // 0 for as many as fit, or the point that holds it
	Points []pointDefinition
	Groups []group
}

type pointDefinition struct {
	Name, Type, Units         string
	Access, Static, Mandatory string
	Size                      int
	SF                        numberOrName // an exponent, or the point that holds it
	Symbols                   []struct {
		Name  string
		Value int64
	}
}

type numberOrName struct {
	given  bool
	number int
	name   string
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *numberOrName) UnmarshalJSON(data []byte) error {
	v.given = string(data) != "null"
	if data[0] == '"' {
		return json.Unmarshal(data, &v.name)
	}
	return json.Unmarshal(data, &v.number)
}

// varies reports whether the group's count differs between devices.
func (g *group) varies() bool { return g.Count.given && g.Count.number == 0 }

// ReadDefinition reads a model's file.
func ReadDefinition(path string) (*Definition, error) {
	text, err := conf.ReadText(path)
	if err != nil {
		return nil, err
	}
	d, err := parseDefinition(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

func parseDefinition(text []byte) (*Definition, error) {
	d := &Definition{}
	if err := json.Unmarshal(text, d); err != nil {
		return nil, fmt.Errorf("this is not a SunSpec model in JSON: %w", err)
	}
	points := d.Group.Points
	if d.ID == 0 || len(points) < headerSize || points[0].Size != 1 || points[1].Size != 1 {
		return nil, errors.New("this is not a SunSpec model: it has no `id`, or no `group` whose `points` begin with ID and L")
	}
	return d, nil
}

// Library finds definitions among files and folders.
type Library struct {
	files   map[uint16]*Definition
	folders []string
}

// OpenLibrary takes models' files, and folders that hold model_N.json themselves or under json/.
func OpenLibrary(paths []string) (*Library, error) {
	l := &Library{files: map[uint16]*Definition{}}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			l.folders = append(l.folders, path, filepath.Join(path, "json"))
			continue
		}
		d, err := ReadDefinition(path)
		if err != nil {
			return nil, err
		}
		l.files[d.ID] = d
	}
	return l, nil
}

// find returns nil for a model that the library lacks.
func (l *Library) find(id uint16) (*Definition, error) {
	if d := l.files[id]; d != nil {
		return d, nil
	}
	for _, folder := range l.folders {
		path := filepath.Join(folder, fmt.Sprintf("model_%d.json", id))
		d, err := ReadDefinition(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil && d.ID != id:
			return nil, fmt.Errorf("%s holds model %d", path, d.ID)
		}
		return d, err
	}
	return nil, nil
}

// dataType is how a SunSpec type is declared, and how a device says that it lacks a point of it.
type dataType struct {
	ours    string
	size    int    // in registers; 0 if the point gives it
	noValue string // as a config writes it; empty for text and floats
}

var dataTypes = map[string]dataType{
	"int16":      {"int16", 1, "0x8000"},
	"sunssf":     {"int16", 1, "0x8000"},
	"uint16":     {"uint16", 1, "0xFFFF"},
	"enum16":     {"uint16", 1, "0xFFFF"},
	"bitfield16": {"uint16", 1, "0xFFFF"},
	"count":      {"uint16", 1, "0xFFFF"},
	"raw16":      {"uint16", 1, ""},
	"acc16":      {"uint16", 1, "0"},
	"int32":      {"int32", 2, "0x80000000"},
	"uint32":     {"uint32", 2, "0xFFFFFFFF"},
	"enum32":     {"uint32", 2, "0xFFFFFFFF"},
	"bitfield32": {"uint32", 2, "0xFFFFFFFF"},
	"acc32":      {"uint32", 2, "0"},
	"int64":      {"int64", 4, "0x8000000000000000"},
	"uint64":     {"uint64", 4, "0xFFFFFFFFFFFFFFFF"},
	"bitfield64": {"uint64", 4, "0xFFFFFFFFFFFFFFFF"},
	"acc64":      {"uint64", 4, "0"},
	"float32":    {"float32", 2, ""},
	"float64":    {"float64", 4, ""},
	"string":     {"string", 0, ""},
	"ipaddr":     {"hex", 2, ""},
	"ipv6addr":   {"hex", 8, ""},
	"eui48":      {"hex", 4, ""},
	"pad":        {"", 0, ""},
}
