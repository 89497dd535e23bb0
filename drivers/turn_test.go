package drivers

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongWaitKeepsItsPlaceAndShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turn := NewTurn()
		turn.TakeToClose()
		var order []int
		progress := make([]int, 2)
		for i := range progress {
			go func() {
				if turn.TakeWithProgress(t.Context(), func() { progress[i]++ }) == nil {
					order = append(order, i)
					turn.Release()
				}
			}()
			time.Sleep(600 * time.Millisecond)
		}
		synctest.Wait()
		turn.Release()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 1}) || !slices.Equal(progress, []int{1, 0}) {
			t.Errorf("they came in the order %v, after showing progress %v times", order, progress)
		}
	})
}
