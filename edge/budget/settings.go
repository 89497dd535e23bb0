package budget

import (
	"slices"

	"tidegate/internal/conf"
)

// Settings is the `budget` section.
type Settings struct {
	Monthly  conf.Size `yaml:"monthly,required" range:"100kB," doc:"What the carrier allows in a month, sent and received together."`
	FirstDay int       `yaml:"first_day" range:"1,28" doc:"Day of the month on which the carrier's count starts again."`
	Uplinks  []string  `yaml:"uplinks" doc:"The uplinks that use the metered link; all if left out."`
}

// Parse reads the section, given the names of the config's uplinks. Without one there is no limit.
func Parse(n conf.Node, uplinks []string) Settings {
	s := Settings{FirstDay: 1}
	if !n.Present() || !n.Decode(&s) {
		return s
	}
	for i, name := range s.Uplinks {
		if !slices.Contains(uplinks, name) {
			n.Get("uplinks").Items()[i].Unknown("uplink", name, uplinks)
		}
	}
	return s
}

func (s *Settings) covers(uplink string) bool {
	return len(s.Uplinks) == 0 || slices.Contains(s.Uplinks, uplink)
}
