package modbus

import (
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// controls is a model with a header at 100, and a point too far from it to share its read.
const controls = `
  header: {holding: 100, valid: {min: 123, max: 123}, requires: length, send: never},
  length: {holding: 101, valid: {min: 200, max: 200}, send: never},
  near: {holding: 102, requires: header, writable: true},
  far: {holding: 290, requires: header, writable: true, renew: 2s}`

func TestPointsHaveNoValueAndTakeNoWriteUnlessTheirHeaderIsThere(t *testing.T) {
	for name, header := range map[string][]uint16{"another model": {113, 200}, "another length": {123, 60}} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				u := s.unit(1)
				u.Set(100, 123, 200, 7)
				u.Set(290, 8)
				d := s.open("", controls)
				d.wantRead("header=123 length=200 near=7 far=8")
				d.wantWrite("near", "1", nil)

				u.Set(100, header...)
				m, err := d.Read(s.Context())
				if err != nil || !strings.HasSuffix(show(m), "near=bad far=bad") ||
					!strings.Contains(m.Values[3].Text(), "it requires `") {
					s.Errorf("read %v, %v", m.Values, err)
				}
				d.wantWrite("near", "2", errNotSent)
				d.wantWrite("far", "2", errNotSent)
				if u.Writes() != 1 {
					s.Errorf("%d writes, want only the first", u.Writes())
				}
			}, overTCP, overRTU)
		})
	}
}

func TestAHeaderIsReadWithItsPointsOrElseBeforeAndAfter(t *testing.T) {
	onSite(t, func(s *site) {
		moves := false
		u := s.unit(1, func(_ byte, address, _ uint16) byte {
			if moves && address == 290 {
				s.Units[1].Set(100, 113)
			}
			return 0
		})
		u.Set(100, 123, 200)
		d := s.open("", controls, "poll: 1s")
		d.wantRead("header=123 length=200 near=0 far=0")
		s.wantRequests("function 3 at 100 count 2; function 3 at 100 count 3; function 3 at 100 count 2; " +
			"function 3 at 290 count 1; function 3 at 100 count 2")
		moves = true
		d.wantRead("header=123 length=200 near=0 far=bad")
	}, overTCP)
}

func TestARenewalStopsWhenTheHeaderMoves(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		u.Set(100, 123, 200)
		d := s.open("", controls)
		d.start()
		d.wantWrite("far", "5", nil)
		u.Set(100, 113)
		time.Sleep(time.Minute)
		if stopped := d.taken("renewal_stopped"); u.Writes() != 1 || len(stopped) != 1 {
			s.Errorf("%d writes and %d events, want one of each", u.Writes(), len(stopped))
		}
	}, overTCP)
}

func TestAMissingHeaderIsAnErrorEvenOfOptionalPoints(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, missing(2, 100, 101))
		s.open("", "header: {holding: 100, valid: {min: 1, max: 1}}, a: {holding: 101, requires: header, optional: true}").
			wantRead("header=bad a=bad")
	}, overTCP)
}

func TestAPointRequiresWhatItsScaleDoes(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1).Set(0, 9, 1, 5)
		s.open("", `header: {holding: 0, valid: {min: 1, max: 1}}, sf: {holding: 1, type: int16, requires: header},
  a: {holding: 2, exponent_from: sf}`).wantRead("header=bad sf=bad a=bad")
	}, overTCP)
}

func TestASunSpecProfileWithUncheckedHeadersIsPointedOut(t *testing.T) {
	const device = "d: {modbus: {url: 'tcp://h'}, points: {model_103: {holding: 0, valid: {min: 103, max: 103}}, "
	wantProblem(t, device+"W: {holding: 2}}}", "import the profile again")
	wantProblem(t, device+"W: {holding: 2, requires: model_103}}}", "")
}

const optionalPoints = `
  there: {holding: 0}, marked: {holding: 1, no_value: 0xFFFF, optional: true},
  nan: {holding: 2, type: float32, optional: true}, text: {holding: 4, type: string, length: 2, optional: true},
  sf: {holding: 5, type: int16, no_value: 0x8000, optional: true}, unscaled: {holding: 6, exponent_from: sf, optional: true},
  refused: {holding: 7, optional: true}`

func TestOptionalPointsThatADeviceLacksAreLeftOut(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1, missing(2, 7))
		u.Set(0, 1, 0xFFFF, 0x7FC0, 0, 0, 0x8000, 3)
		d := s.open("", optionalPoints)
		d.wantRead("there=1")
		d.start()
		time.Sleep(1200 * time.Millisecond)
		u.Set(1, 5)
		time.Sleep(time.Second)
		u.Set(1, 0xFFFF)
		time.Sleep(3 * time.Second)
		var shown []string
		for _, m := range d.taken(message.Telemetry) {
			if text := show(m); len(shown) == 0 || text != shown[len(shown)-1] || m.Values[1] == drivers.Unavailable {
				shown = append(shown, text)
			}
		}
		got := strings.Join(shown, "; ")
		want := "there=1; there=1 marked=5; there=1 marked=bad; there=1"
		if got != want {
			s.Errorf("got %q, want %q", got, want)
		}
	}, overTCP)
}
