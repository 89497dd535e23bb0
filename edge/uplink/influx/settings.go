// Package influx writes messages in the line protocol of InfluxDB 1, 2 and 3.
//
// InfluxDB refuses a value whose type differs from that of its field, and overwrites a point that has the same
// tags and time as another. Lines are written so that neither happens, and so that sending one again changes nothing.
package influx

import (
	"net/url"
	"slices"
	"strings"

	"tidegate/internal/conf"
)

// Settings are the keys of an uplink that writes line protocol. Embed them.
type Settings struct {
	Measurement string            `yaml:"measurement" doc:"For influx, one measurement for all readings, in place of one for each device."`
	Tags        map[string]string `yaml:"tags" doc:"For influx, tags for every line, beside gateway and device."`
}

// ownNames are the tags and fields that a point or a tag of the user's cannot have.
var ownNames = []string{"time", "gateway", "device", errorsField, unsyncedField}

// Check records problems with the settings, which have been decoded from n.
func (s Settings) Check(n conf.Node) {
	if strings.ContainsAny(s.Measurement, "{}") {
		n.Get("measurement").Errorf("`measurement` is a fixed name and not a template; leave it out for one for each device")
	}
	for _, e := range n.Get("tags").Entries() {
		value := s.Tags[e.Name]
		switch {
		case e.Name == "" || e.Name[0] == '_' || slices.Contains(ownNames, e.Name):
			e.Key.Errorf("`%s` cannot be a tag: InfluxDB or the gateway keeps that name for itself", e.Name)
		case value == "" || strings.Contains(value, "{{"):
			e.Value.Errorf("the tag `%s` needs a fixed value that is not empty", e.Name)
		}
	}
}

// CheckURL records a problem if InfluxDB would answer every write to u as it answers a bad line.
func CheckURL(at conf.Node, u url.URL) {
	query := u.Query()
	if strings.Trim(u.Path, "/") == "" {
		at.Errorf("the URL needs InfluxDB's path: /write?db=NAME, /api/v2/write?org=NAME&bucket=NAME or /api/v3/write_lp?db=NAME")
	} else if strings.HasSuffix(u.Path, "/api/v2/write") && query.Get("bucket") == "" {
		at.Errorf("the URL needs the bucket, as in /api/v2/write?org=NAME&bucket=NAME")
	} else if (u.Path == "/write" || u.Path == "/api/v3/write_lp") && query.Get("db") == "" {
		at.Errorf("the URL needs the database, as in %s?db=NAME", u.Path)
	}
}

// TakesLineBreaks reports whether u is for version 1. The later versions allow no line break in a value.
func TakesLineBreaks(u url.URL) bool {
	return strings.HasSuffix(u.Path, "/write") && !strings.HasSuffix(u.Path, "/api/v2/write")
}

// WriteURL returns u with the precision that the lines have, whatever it was copied with.
func WriteURL(u url.URL) url.URL {
	parameters := slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(p string) bool {
		return p == "" || strings.HasPrefix(p, "precision=")
	})
	// Nanoseconds are the default up to version 2. Version 3 guesses, which goes wrong for a clock that is not set.
	precision := "precision=ns"
	if strings.HasSuffix(u.Path, "/write_lp") {
		precision = "precision=nanosecond"
	}
	u.RawQuery = strings.Join(append(parameters, precision), "&")
	return u
}
