package buffer

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"tidegate/internal/message"
)

func TestDamageCostsOnlyTheBlocksThatItTouches(t *testing.T) {
	harms := map[string]struct {
		do    func(r *rand.Rand, data []byte) []byte
		least int // readings of 400 that must survive
	}{
		"a flipped bit": {func(r *rand.Rand, data []byte) []byte {
			data[r.IntN(len(data))] ^= 1 << r.IntN(8)
			return data
		}, 370},
		"a zeroed page": {func(r *rand.Rand, data []byte) []byte {
			clear(data[r.IntN(len(data)/pageBytes)*pageBytes:][:pageBytes])
			return data
		}, 370},
		"erased meta pages": {func(_ *rand.Rand, data []byte) []byte {
			copy(data, bytes.Repeat([]byte{0xFF}, 2*pageBytes))
			return data
		}, 400},
		"its end cut off": {func(r *rand.Rand, data []byte) []byte { return data[:len(data)*3/4-r.IntN(pageBytes)] }, 200},
		"nothing left":    {func(_ *rand.Rand, data []byte) []byte { return make([]byte, len(data)) }, 0},
	}
	for name, harm := range harms {
		for seed := range uint64(8) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				s := newSite(t, "a", "b")
				sealed := seed%2 == 0
				s.store(40, 500)
				if sealed {
					s.must(s.Close())
				}
				s.powerOff()
				path := s.files("normal")[0]
				data, _ := os.ReadFile(path)
				s.must(os.WriteFile(path, harm.do(rand.New(rand.NewPCG(seed, 1)), data), 0o600))
				s.open()
				s.store(1, 0)
				numbers, _ := s.drain("a")
				again, events := s.drain("b")
				if !slices.IsSorted(numbers) ||
					!slices.Equal(numbers, again) ||
					len(numbers)-10 < harm.least ||
					numbers[len(numbers)-1] != 410 {
					t.Fatalf("%d and %d readings survived", len(numbers), len(again))
				}
				// Only a segment that a crash left unsealed can have lost an unknown number.
				missing := int64(410 - len(numbers))
				loss := reported(events, message.Dropped, reasonDamaged, "")
				if missing > 0 && len(events) == 0 || loss.Count > missing || sealed && loss.Count != missing {
					t.Fatalf("%d are missing, and %d events report %+v", missing, len(events), loss)
				}
				for n := int64(1); n <= 400 && sealed; n++ {
					if !slices.Contains(numbers, n) && (epochMillis+n < loss.From || epochMillis+n > loss.To) {
						t.Fatalf("reading %d is outside %+v", n, loss)
					}
				}
				s.drain("a")
				s.must(s.Close())
				if missing > 0 && len(s.files("damaged")) != 1 || len(s.files("normal")) > 0 {
					t.Errorf("kept %v and %v", s.files("damaged"), s.files("normal"))
				}
			})
		}
	}
}

func TestASegmentThatVanishesOrShrinksWhileInUseIsReported(t *testing.T) {
	for name, harm := range map[string]func(*site, string) error{
		"deleted": func(s *site, path string) error {
			s.restart()
			return os.Remove(s.files("normal")[0])
		},
		"truncated": func(_ *site, path string) error { return os.Truncate(path, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "cloud")
			s.store(5, 500)
			s.must(harm(s, s.files("normal")[0]))
			s.add(message.Normal, 10, 0)
			_ = s.Flush()
			s.must(s.Flush())
			if got := reported(s.wantOnly("cloud", 51, 60), message.Dropped, reasonDamaged, ""); got != lossOf(1, 50) {
				t.Errorf("reported %+v", got)
			}
		})
	}
}

func TestATornMirrorKeepsItsWholeRecords(t *testing.T) {
	s := newSite(t, "cloud")
	s.add(message.Normal, 5, 100)
	path := s.lanes[message.Normal].mirror.files[0].path
	info, _ := os.Stat(path)
	s.must(os.Truncate(path, info.Size()-1))
	s.crash()
	s.wantOnly("cloud", 1, 4)
}

func FuzzScan(f *testing.F) {
	s := newSite(f, "cloud")
	s.store(2, 10)
	data, _ := os.ReadFile(s.files("normal")[0])
	f.Add(data)
	f.Add(data[2*pageBytes:])
	f.Fuzz(func(t *testing.T, data []byte) {
		file := bytes.NewReader(data)
		for _, pieces := range scan(file, file.Size(), 0).blocks {
			if block := appendPieces(nil, file, pieces); len(block) == 0 {
				t.Error("an empty block")
			}
		}
	})
}
