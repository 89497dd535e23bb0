package drivers

import "tidegate/internal/conf"

// Memos lets the devices of one config share what they derive from their points.
type Memos map[any]any

// placeKey stands for the points at one place in a config, such as a profile.
type placeKey struct {
	points conf.Node
	key    any
}

// contentKey stands for points that say the same, wherever they are written.
type contentKey struct {
	points conf.Digest
	key    any
}

// Memo returns what build returned for the first device with the same points and key.
func Memo[K comparable, V any](d *Declaration, key K, build func() V) V {
	return d.memo(placeKey{points: d.Points, key: key}, func() any { return build() }).(V)
}

// MemoAlike is Memo, but also serves devices that each have a copy of the points. build still runs for
// every copy, so that each has its own mistakes and secrets recorded. What it returns must hold no conf.Node.
func MemoAlike[K comparable, V any](d *Declaration, key K, build func() V) V {
	return Memo(d, key, func() V {
		built := build() // first, since the digest covers what decoding has read
		content := contentKey{points: d.Points.ExactDigest(), key: key}
		return d.memo(content, func() any { return built }).(V)
	})
}

func (d *Declaration) memo(key any, build func() any) any {
	v, ok := d.Memos[key]
	if !ok {
		v = build()
		d.Memos[key] = v
		d.memoKeys = append(d.memoKeys, key)
	}
	return v
}

// ForgetMemos drops all that Memo has built for this device.
func (d *Declaration) ForgetMemos() {
	for _, key := range d.memoKeys {
		delete(d.Memos, key)
	}
	d.memoKeys = nil
}
