package rules

import (
	"iter"
	"slices"
)

// set is a bit set, mostly of places: the indexes of devices in Site.Devices.
// Its method with may change it in place. The others never do.
type set []uint64

func (s set) has(i int) bool { return i/64 < len(s) && s[i/64]>>(i%64)&1 != 0 }

func (s set) with(i int) set {
	s = append(s, make(set, max(0, i/64+1-len(s)))...)
	s[i/64] |= 1 << (i % 64)
	return s
}

func (s set) empty() bool {
	return !slices.ContainsFunc(s, func(word uint64) bool { return word != 0 })
}

func (s set) or(t set) set {
	if len(s) < len(t) {
		s, t = t, s
	}
	if len(t) == 0 {
		return s
	}
	union := slices.Clone(s)
	for i, word := range t {
		union[i] |= word
	}
	return union
}

func (s set) and(t set) set {
	both := slices.Clone(s[:min(len(s), len(t))])
	for i := range both {
		both[i] &= t[i]
	}
	return both
}

func (s set) without(t set) set {
	rest := slices.Clone(s)
	for i := range min(len(s), len(t)) {
		rest[i] &^= t[i]
	}
	return rest
}

func (s set) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range s {
			for i := w * 64; word != 0; i++ {
				if word&1 != 0 && !yield(i) {
					return
				}
				word >>= 1
			}
		}
	}
}
