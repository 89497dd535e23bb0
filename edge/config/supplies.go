package config

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"tidegate/internal/conf"
)

// supply is the value of a variable, or the contents of a file, that came from
// the cloud. It stands in for the local one until that is changed.
type supply struct {
	Value []byte `json:"value"`
	// Keys are those that it may be used under. One that has just come has none, and may be used under any.
	Keys []string `json:"keys"`
	// Over holds the sums that local inputs had when it came: its own, and that
	// of the other half of a certificate and key. One that did not exist has "".
	Over map[string]string `json:"over"`
}

// supplies are keyed by conf.Reference.Input.
type supplies map[string]supply

func joined(sets ...supplies) supplies {
	all := supplies{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// current returns the supplies that the local file has not overtaken.
func (s supplies) current(local *Config) supplies {
	current := joined(s)
	maps.DeleteFunc(current, func(_ string, item supply) bool {
		for input, was := range item.Over {
			if is := local.inputSum(input); is != "" && is != was {
				return true
			}
		}
		return false
	})
	return current
}

func (s supplies) inputs() conf.Inputs {
	inputs := conf.Inputs{}
	for input, item := range s {
		inputs[input] = item.Value
	}
	return inputs
}

func (s supplies) permit(r conf.Reference) bool {
	item, ok := s[r.Input()]
	return ok && !r.Path && (item.Keys == nil || slices.Contains(item.Keys, r.Key))
}

// inputSum identifies what c has read for an input. It is empty if c does not use that.
func (c *Config) inputSum(input string) string {
	value, ok := c.doc.Inputs()[input]
	if !ok {
		return ""
	}
	return sumOf(value)
}

// keysUsing returns the keys under which c reads an input.
func (c *Config) keysUsing(input string) (keys []string) {
	for r := range c.doc.References() {
		if !r.Path && r.Input() == input {
			keys = append(keys, r.Key)
		}
	}
	slices.Sort(keys)
	return keys
}

// isCredential tells who the gateway is from what it does, such as a file of profiles.
func isCredential(input string, value []byte, keys []string) bool {
	return strings.HasPrefix(input, "${") ||
		bytes.Contains(value, []byte("-----BEGIN ")) ||
		slices.ContainsFunc(keys, func(key string) bool { return strings.HasSuffix(key, "_file") })
}

// inputsByKind splits what c has read into credentials and the rest.
func (c *Config) inputsByKind() (credentials, others conf.Inputs) {
	credentials = conf.Inputs{}
	others = conf.Inputs{}
	for input, value := range c.doc.Inputs() {
		if isCredential(input, value, c.keysUsing(input)) {
			credentials[input] = value
		} else {
			others[input] = value
		}
	}
	return credentials, others
}

func isHalfOfPair(keys []string) bool {
	return slices.Contains(keys, "cert_file") || slices.Contains(keys, "key_file")
}
