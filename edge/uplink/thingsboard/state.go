package thingsboard

import (
	"log/slog"

	"tidegate/internal/state"
)

// document is a file of the uplink's state. If the disk fails, what it holds lasts until the process ends.
type document struct {
	dir  state.Dir
	name string
	log  *slog.Logger
}

func (t *transport) document(name string) document { return document{t.env.State, name, t.env.Log} }

func (d document) load(v any) {
	if err := d.dir.Load(d.name, v); err != nil {
		d.log.Error("cannot read the uplink's state", "error", err)
	}
}

func (d document) save(v any) {
	if err := d.dir.Save(d.name, v); err != nil {
		d.log.Error("cannot store the uplink's state", "error", err)
	}
}
