package history

import (
	"bufio"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

func (s *site) trend(seconds int64, samples int) Series {
	s.Helper()
	q := Query{Device: "pump", Points: []string{"n"}, From: start, To: start + 1000*seconds}
	trend, err := s.Trend(s.Context(), q, samples)
	must(s, err)
	return trend.Series[0]
}

// gaps lists the seconds at which a line begins again.
func gaps(series Series) (list []int64) {
	for _, sample := range series.Samples {
		if sample.Gap {
			list = append(list, (sample.From-start)/1000)
		}
	}
	return list
}

func TestATrendKeepsMinimaAndMaxima(t *testing.T) {
	s := newSite(t, Defaults)
	for n := range int64(1000) {
		tenths := map[int64]int64{123: 999, 877: -999}[n]
		s.Add([]*message.Message{one("pump", start+1000*n, message.DecimalValue(tenths, 1))})
	}
	series := s.trend(1000, 10)
	if len(series.Samples) != 10 || !series.Reduced || gaps(series) != nil {
		t.Fatalf("%+v", series)
	}
	high := series.Samples[1]
	if high.Max.String() != "99.9" || high.Min.Float() != 0 || high.Count != 100 || math.Abs(high.Mean.Float()-0.999) > 1e-9 {
		t.Errorf("%+v", high)
	}
	if low := series.Samples[8]; low.Min.String() != "-99.9" || low.From != start+800_000 || low.To != start+899_000 {
		t.Errorf("%+v", low)
	}
	if raw := s.trend(1000, 1000); raw.Reduced || len(raw.Samples) != 1000 {
		t.Errorf("%d samples, reduced: %v", len(raw.Samples), raw.Reduced)
	}
}

func TestATrendShowsSilencesAndBadValuesAsGapsButNotASlowerPoll(t *testing.T) {
	s := newSite(t, Defaults)
	s.count(0, 100)
	s.count(200, 300)
	s.Add([]*message.Message{one("pump", start+299_500, message.BadValue("no reply"))})
	s.count(300, 400)
	for n := int64(400); n < 1000; n += 30 {
		s.count(n, n+1)
	}
	for _, samples := range []int{1000, 100, 20} {
		if got := gaps(s.trend(1000, samples)); !slices.Equal(got, []int64{200, 300}) {
			t.Errorf("with %d samples the gaps end at %v", samples, got)
		}
	}
}

func TestExcerptsCoverARangeOnceAndInOrderThoughTheClockSteppedBack(t *testing.T) {
	s := newSite(t, Defaults)
	s.count(300, 600)
	must(t, s.Flush())
	s.count(0, 301)
	var got []int64
	q := everything
	for more := true; more; {
		e, err := s.Earliest(t.Context(), q, Limit{Count: 43, Bytes: 1 << 20})
		must(t, err)
		if len(e.Messages) > 44 {
			t.Fatalf("%d readings", len(e.Messages))
		}
		got = append(got, counted(e.Messages)...)
		q.From = e.Messages[len(e.Messages)-1].Stamp.Unix + 1
		more = e.More
	}
	if want := slices.Concat(span(0, 301), span(300, 600)); !slices.Equal(got, want) {
		t.Errorf("read %v", got)
	}
	if e, _ := s.Earliest(t.Context(), everything, Limit{Count: 1000, Bytes: 600}); len(e.Messages) != 11 || !e.More {
		t.Errorf("600 bytes took %d readings", len(e.Messages))
	}
}

func TestTheLogHasTheNewestEventsOfTheTypesAskedFor(t *testing.T) {
	s := newSite(t, Defaults)
	for n := range int64(400) {
		eventType := []string{"alarm", "audit", "offline", "dropped"}[n%4]
		event := message.NewEvent(eventType, "pump", message.High, message.IntField("n", n))
		event.Stamp = trusted(start + n)
		s.Add([]*message.Message{event})
		s.count(n, n+1)
		if n%100 == 95 {
			must(t, s.Flush())
		}
	}
	q := everything
	q.Types = []string{"alarm", "audit", "dropped"}
	log, err := s.Store.Log(t.Context(), q, 4)
	if got := counted(log.Events); err != nil || !log.More || !slices.Equal(got, []int64{397, 396, 393, 392}) {
		t.Errorf("read %v, more: %v, %v", got, log.More, err)
	}
	q.To = start + 5
	log, err = s.Store.Log(t.Context(), q, 4)
	if got := counted(log.Events); err != nil || log.More || !slices.Equal(got, []int64{4, 1, 0}) {
		t.Errorf("read %v, more: %v, %v", got, log.More, err)
	}
}

func TestAnUplinkFindsOnlyWhatWasRoutedToIt(t *testing.T) {
	s := newSite(t, Defaults)
	for n, uplinks := range [][]string{nil, {}, {"ours"}, {"theirs"}} {
		m := one("pump", start, message.IntValue(int64(n)))
		m.Uplinks = uplinks
		s.Add([]*message.Message{m})
	}
	must(t, s.Flush())
	s.expect(span(0, 4))
	if all, _ := readAll(t, s.Store, Query{To: MaxTime, Uplink: "ours"}); !slices.Equal(counted(all), []int64{0, 2}) {
		t.Errorf("read %v", counted(all))
	}
}

func TestTextStaysTextInCSV(t *testing.T) {
	var text strings.Builder
	out := bufio.NewWriter(&text)
	write := printout.ReadingCSV.Writer(out)
	for _, v := range []message.Value{
		message.TextValue("=1+1"), message.TextValue("007"), message.IntValue(-5), message.BadValue("a,b"),
	} {
		must(t, write(one("@pump", start, v)))
	}
	must(t, out.Flush())
	want := "\uFEFF" + `time,device,point,value,error,ts_unsynced
2026-03-01T00:00:00.000Z,'@pump,n,'=1+1,,false
2026-03-01T00:00:00.000Z,'@pump,n,'007,,false
2026-03-01T00:00:00.000Z,'@pump,n,-5,,false
2026-03-01T00:00:00.000Z,'@pump,n,,"a,b",false
`
	if text.String() != want {
		t.Errorf("wrote\n%s", text.String())
	}
}

func TestTimesAsUsersWriteThem(t *testing.T) {
	const hour = 3_600_000
	now := time.UnixMilli(start).In(time.FixedZone("", 3600))
	for text, want := range map[string]int64{
		"90m": start - 1.5*hour, "7d": start - 168*hour, "1.5 d": start - 36*hour, "0": 0, "1772323200001": start + 1,
		"2026-03-01": start - hour, "2026-03-01 02:00": start + hour, "2026-03-01T00:00:00.250Z": start + 250,
	} {
		if got, err := timerange.ParseTime(text, now); err != nil || got != want {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "1772323200", "-1h", "1h2d", "999999d", "01/03/2026", "2026-02-30"} {
		if got, err := timerange.ParseTime(text, now); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}
