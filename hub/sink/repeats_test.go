package sink

import (
	"math/rand/v2"
	"testing"
)

func TestRunsHoldExactlyWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var list runs
		seen := map[uint64]bool{}
		for range 100 {
			seq := 1 + random.Uint64N(60)
			var added bool
			list, added = list.add(seq)
			if added == seen[seq] {
				t.Fatalf("adding %d gave %v, and then %v", seq, added, list)
			}
			seen[seq] = true
			held := 0
			for i, r := range list {
				held += int(r.last - r.first + 1)
				if i > 0 && r.first <= list[i-1].last+1 {
					t.Fatalf("%v are out of order, or touch", list)
				}
			}
			if held != len(seen) {
				t.Fatalf("%v hold %d numbers, not %d", list, held, len(seen))
			}
		}
	}
}
