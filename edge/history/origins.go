package history

import (
	"os"
	"path/filepath"
	"slices"

	"tidegate/internal/block"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	bootsName = "boots"
	maxBoots  = 1000
)

// origins says when each boot began, in Unix milliseconds, if its clock came to be trusted.
type origins map[uint64]int64

// readBoots returns a message for each boot, whose stamp is a trusted one of that boot.
// If the file is damaged, readings stay marked as unsynced.
func readBoots(dir string) []*message.Message {
	data, _ := os.ReadFile(filepath.Join(dir, bootsName))
	boots, _ := block.Decode(data)
	return boots
}

func readOrigins(dir string, now clock.Stamp) origins {
	known := origins{}
	if !now.Unsynced {
		known[now.Boot] = now.Origin()
	}
	for _, m := range readBoots(dir) {
		known[m.Stamp.Boot] = m.Stamp.Origin()
	}
	delete(known, 0)
	return known
}

// saveOrigin notes when this boot began, unless that is known. now must be trusted.
func saveOrigin(dir string, now clock.Stamp) error {
	boots := readBoots(dir)
	if slices.ContainsFunc(boots, func(m *message.Message) bool { return m.Stamp.Boot == now.Boot }) {
		return nil
	}
	boot := &message.Message{Schema: message.NewSchema("boot"), Stamp: now}
	if len(boots) > 0 {
		boot.Seq = boots[len(boots)-1].Seq + 1
	}
	boots = append(boots[max(0, len(boots)+1-maxBoots):], boot)
	return state.WriteFile(filepath.Join(dir, bootsName), block.Encode(boots))
}

// apply corrects the time of m, if that was not trusted and its boot's clock was set later.
func (o origins) apply(m *message.Message) {
	if !m.Stamp.Unsynced {
		return
	}
	if origin, known := o[m.Stamp.Boot]; known {
		m.Stamp = trusted(origin + m.Stamp.Mono)
	}
}
