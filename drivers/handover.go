package drivers

import (
	"encoding/hex"
	"encoding/json"
	"os"
)

// A change of version replaces the program and keeps the process, and outputs must hold through it. What one program
// leaves for the next travels in the environment, so that it is gone after any other kind of restart.

// BeginHandOver says that the devices are about to be closed for a change of version.
func (h *Host) BeginHandOver() { h.handingOver.Store(true) }

// HandingOver reports whether a device that closes should leave its outputs as they are.
func (h *Host) HandingOver() bool { return h.handingOver.Load() }

func handOverVariable(key string) string { return "TIDEGATE_HELD_" + hex.EncodeToString([]byte(key)) }

// Leave passes a value, as JSON, to the next program. That may be an older or a newer one.
func Leave(key string, value any) {
	text, _ := json.Marshal(value)
	_ = os.Setenv(handOverVariable(key), string(text))
}

// Collect takes what the program before this one left under a key. It reports false if there is nothing.
func Collect(key string, into any) bool {
	text, found := os.LookupEnv(handOverVariable(key))
	if !found {
		return false
	}
	_ = os.Unsetenv(handOverVariable(key))
	return json.Unmarshal([]byte(text), into) == nil
}
