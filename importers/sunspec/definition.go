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

// dataType is zero for a type that is not known, and for padding.
func (p *pointDefinition) dataType() dataType {
	switch p.Type {
	case "int16", "sunssf":
		return dataType{"int16", 1, "0x8000"}
	case "uint16", "enum16", "bitfield16", "count":
		return dataType{"uint16", 1, "0xFFFF"}
	case "raw16":
		return dataType{"uint16", 1, ""}
	case "acc16":
		return dataType{"uint16", 1, "0"}
	case "int32":
		return dataType{"int32", 2, "0x80000000"}
	case "uint32", "enum32", "bitfield32":
		return dataType{"uint32", 2, "0xFFFFFFFF"}
	case "acc32":
		return dataType{"uint32", 2, "0"}
	case "int64":
		return dataType{"int64", 4, "0x8000000000000000"}
	case "uint64", "bitfield64":
		return dataType{"uint64", 4, "0xFFFFFFFFFFFFFFFF"}
	case "acc64":
		return dataType{"uint64", 4, "0"}
	case "float32":
		return dataType{"float32", 2, ""}
	case "float64":
		return dataType{"float64", 4, ""}
	case "string":
		return dataType{"string", 0, ""}
	case "ipaddr":
		return dataType{"hex", 2, ""}
	case "ipv6addr":
		return dataType{"hex", 8, ""}
	case "eui48":
		return dataType{"hex", 4, ""}
	}
	return dataType{}
}
