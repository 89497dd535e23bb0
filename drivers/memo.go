package drivers

// Memos lets the devices of one config share what they derive from a profile.
type Memos map[any]any

// Memo returns what build returned for the first device with the same points and key.
func Memo[K comparable, V any](d *Declaration, key K, build func() V) V {
	byKey, _ := d.Memos[d.Points].(map[any]any)
	if v, ok := byKey[key].(V); ok {
		return v
	}
	if byKey == nil {
		byKey = map[any]any{}
		d.Memos[d.Points] = byKey
	}
	v := build()
	byKey[key] = v
	return v
}

// ForgetMemos drops all that Memo holds for the device's points.
func (d *Declaration) ForgetMemos() { delete(d.Memos, d.Points) }
