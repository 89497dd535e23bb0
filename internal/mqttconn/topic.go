package mqttconn

import "strings"

// Matches reports whether a subscription to filter receives what is published on topic.
// As MQTT has it, "a/#" matches "a" too, and a leading wildcard matches no topic that starts with "$".
func Matches(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	levelsLeft := true
	for wanted := range strings.SplitSeq(filter, "/") {
		if wanted == "#" {
			return true
		}
		if !levelsLeft {
			return false
		}
		var level string
		level, topic, levelsLeft = strings.Cut(topic, "/")
		if wanted != "+" && wanted != level {
			return false
		}
	}
	return !levelsLeft
}
