package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// board is a store on a card and a tmpfs, with the misfortunes that can befall it.
type board struct {
	*Store
	t           testing.TB
	card, tmpfs string
	newest      uint64 // the last message that reached the buffer
	lost        error
	stop        func()
}

// newBoard keeps its card in memory, which spares the tests syncs that nothing here could observe.
func newBoard(t testing.TB) *board {
	dir, err := os.MkdirTemp("/dev/shm", "tidegate-test-")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	b := &board{t: t, card: filepath.Join(dir, "card"), tmpfs: filepath.Join(dir, "tmpfs")}
	b.start()
	t.Cleanup(func() { b.kill() })
	return b
}

func onBoard(t *testing.T, test func(*board)) {
	synctest.Test(t, func(t *testing.T) { test(newBoard(t)) })
}

func (b *board) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *board) site() Site {
	return Site{
		Dir:          b.card,
		Tmpfs:        b.tmpfs,
		PrepareTmpfs: func() error { return os.MkdirAll(b.tmpfs, 0o700) },
		Newest:       func(message.Lane) uint64 { return b.newest },
		Log:          slog.New(slog.DiscardHandler),
	}
}

func (b *board) start() {
	store, lost, err := Open(b.site())
	b.must(err)
	b.Store = store
	b.lost = lost
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		store.Run(ctx, func(uint64) {})
		close(done)
	}()
	b.stop = func() {
		cancel()
		<-done
	}
}

func (b *board) kill() {
	b.stop()
	b.journal.close()
}

func (b *board) crash() {
	b.kill()
	b.start()
}

func (b *board) powerOff() {
	b.kill()
	b.must(os.RemoveAll(b.tmpfs))
}

func (b *board) powerCut() {
	b.powerOff()
	b.start()
}

func (b *board) reboot() {
	b.stop()
	b.must(b.Close())
	b.powerCut()
}

func (b *board) file() string { return filepath.Join(b.card, fileName) }

func (b *board) cardBytes() []byte {
	data, _ := os.ReadFile(b.file())
	return data
}

// figure is a record that shows whether it was read back as behind.
type figure struct {
	n      int
	behind bool
}

func (f *figure) Fields(c *Codec) {
	c.Int(&f.n)
	if c.Behind() {
		f.behind = true
	}
}

func of(device string) Key { return Key{Owner: "test", Device: device} }

func (b *board) want(device, want string) {
	b.t.Helper()
	var f figure
	got := "none"
	if b.Load(of(device), &f) {
		got = fmt.Sprint(f.n)
	}
	if f.behind {
		got += " behind"
	}
	if got != want {
		b.t.Errorf("%s is %s, want %s", device, got, want)
	}
}

func TestACrashLosesNoChangeAndCostsTheCardNothing(t *testing.T) {
	onBoard(t, func(b *board) {
		for n := range 50_000 { // several times what the journal holds
			b.Put(of("a"), &figure{n: n})
		}
		b.Put(of("b"), &figure{n: 1})
		b.Put(of("b"), nil)
		synctest.Wait()
		if b.cardBytes() != nil {
			t.Error("the card was written")
		}
		if info, _ := os.Stat(b.journal.path); info.Size() > 2*journalSlack {
			t.Errorf("the journal has %d bytes", info.Size())
		}
		b.crash()
		b.want("a", "49999")
		b.want("b", "none")
	})
}

func TestAPowerCutKeepsWhatWasSavedAndMarksTheRestAsBehind(t *testing.T) {
	onBoard(t, func(b *board) {
		b.Put(of("a"), &figure{n: 1})
		time.Sleep(CheckpointPeriod + time.Second)
		b.Put(of("a"), &figure{n: 2})
		for i := range smallCheckpoint / 8 { // too many to go along with the write for b
			b.Put(of(fmt.Sprint("other", i)), &figure{n: i})
		}
		b.must(b.Save(b.t.Context(), of("b"), &figure{n: 3}))
		b.powerCut()
		b.want("a", "1 behind")
		b.want("b", "3 behind")

		b.Put(of("b"), &figure{n: 3})
		b.crash()
		b.reboot()
		b.want("a", "1 behind")
		b.want("b", "3")
	})
}

func TestADurableChangeTakesASmallCheckpointWithIt(t *testing.T) {
	onBoard(t, func(b *board) {
		b.Put(of("a"), &figure{n: 1})
		time.Sleep(CheckpointPeriod + time.Second)
		b.Put(of("a"), &figure{n: 2})
		b.must(b.Save(b.t.Context(), of("b"), &figure{n: 3}))
		before := b.cardBytes()
		time.Sleep(2 * CheckpointPeriod)
		if !bytes.Equal(b.cardBytes(), before) {
			t.Error("the card was written again")
		}
		b.powerCut()
		b.want("a", "2 behind")
	})
}

func TestAnIdleStoreWritesNothingAndALazyFigureSeldom(t *testing.T) {
	onBoard(t, func(b *board) {
		b.must(b.Save(b.t.Context(), of("a"), &figure{n: 1}))
		before := b.cardBytes()
		b.must(b.Save(b.t.Context(), of("a"), &figure{n: 1}))
		time.Sleep(time.Hour)
		b.Note(of("b"), &figure{n: 2})
		time.Sleep(lazyPeriod - time.Second)
		if !bytes.Equal(b.cardBytes(), before) {
			t.Error("the card was written")
		}
		time.Sleep(2 * time.Second)
		b.powerCut()
		b.want("b", "2 behind")
	})
}

func TestAChangeCountsOnlyIfItsMessageReachedTheBuffer(t *testing.T) {
	onBoard(t, func(b *board) {
		b.Commit([]Riding{
			{Change: b.Change(of("a"), &figure{n: 1}), Seq: 1},
			{Change: b.Change(of("a"), &figure{n: 2}), Seq: 2},
		}, nil)
		b.newest = 1
		b.crash()
		b.want("a", "1")
		b.newest = 100
		b.crash()
		b.want("a", "1")

		// A message that cannot be mirrored is sent all the same.
		b.Commit([]Riding{{Change: b.Change(of("a"), &figure{n: 3}), Seq: 101}}, func() bool { return false })
		b.crash()
		b.want("a", "3")
	})
}

func TestAChangeThatWasOvertakenIsSkipped(t *testing.T) {
	onBoard(t, func(b *board) {
		older := b.Change(of("a"), &figure{n: 1})
		b.Put(of("a"), &figure{n: 2})
		b.Apply([]message.Change{older})
		b.want("a", "2")
		b.crash()
		b.want("a", "2")
	})
}

func TestAJournalDoesNotOutliveItsStateDirectory(t *testing.T) {
	onBoard(t, func(b *board) {
		b.must(b.Save(b.t.Context(), of("a"), &figure{n: 1}))
		backup := b.cardBytes()
		b.crash()
		b.Put(of("a"), &figure{n: 2})
		b.must(os.WriteFile(b.file(), backup, 0o600))
		b.crash()
		b.want("a", "1 behind")

		b.Put(of("a"), &figure{n: 3})
		b.must(os.RemoveAll(b.card))
		b.crash()
		b.want("a", "none")
	})
}

func TestACardThatFailsIsReportedAndCaughtUp(t *testing.T) {
	onBoard(t, func(b *board) {
		b.must(os.WriteFile(b.card, nil, 0o600))
		if b.Save(b.t.Context(), of("a"), &figure{n: 1}) == nil {
			t.Error("a save on a broken card succeeded")
		}
		b.crash()
		b.want("a", "1")
		b.must(os.Remove(b.card))
		time.Sleep(2 * cardRetry)
		b.must(b.Sync(b.t.Context()))
		b.powerCut()
		b.want("a", "1 behind")
	})
}

func TestATornWriteIsNoDamageAndDamageTakesOneDevice(t *testing.T) {
	onBoard(t, func(b *board) {
		for n, device := range []string{"first", "second", "third"} {
			b.Put(of(device), &figure{n: n})
		}
		b.reboot()
		b.must(b.Save(b.t.Context(), of("third"), &figure{n: 9}))
		whole := b.cardBytes()

		b.powerOff()
		b.must(os.WriteFile(b.file(), whole[:len(whole)-3], 0o600))
		b.start()
		b.want("third", "2 behind")
		b.must(b.lost)

		b.powerOff()
		whole[bytes.Index(whole, []byte("second"))]++
		b.must(os.WriteFile(b.file(), whole, 0o600))
		b.start()
		b.want("first", "0 behind")
		b.want("second", "none")
		b.want("third", "9 behind")
		if kept, _ := os.ReadFile(b.file() + ".damaged"); b.lost == nil || !bytes.Equal(kept, whole) {
			t.Errorf("lost is %v, and %d bytes were kept", b.lost, len(kept))
		}
	})
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	onBoard(t, func(b *board) {
		var f frames
		f.begin(kindOpening)
		(&opening{format: format + 1}).Fields(&f.Codec)
		f.end()
		b.must(WriteFile(b.file(), f.data))
		if _, _, err := Open(b.site()); !errors.Is(err, ErrNewerFormat) || !bytes.Equal(b.cardBytes(), f.data) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheCardsFileStaysSmall(t *testing.T) {
	onBoard(t, func(b *board) {
		big := &Value{}
		for n := range 200 {
			big.Value = message.TextValue(fmt.Sprint(n, string(make([]byte, 10_000))))
			b.must(b.Save(b.t.Context(), of("a"), big))
		}
		if size := len(b.cardBytes()); size > 2*cardSlack {
			t.Errorf("it has %d bytes", size)
		}
		b.powerCut()
		if got := (&Value{}); !b.Load(of("a"), got) || !got.Equal(big.Value) {
			t.Error("the last save is missing")
		}
	})
}

func TestAnImportThatIsCutShortHappensOnce(t *testing.T) {
	for name, interrupt := range map[string]func(*board){"crash": (*board).crash, "power cut": (*board).powerCut} {
		t.Run(name, func(t *testing.T) {
			onBoard(t, func(b *board) {
				old := filepath.Join(b.card, "old.json")
				b.must(WriteFile(old, nil))
				take := func() {
					b.must(b.Import(func() (map[Key]Record, error) { return map[Key]Record{of("a"): &figure{n: 1}}, nil }, old))
				}
				// The records reach the card and the file stays, since it cannot be removed as a file would be.
				b.must(os.Remove(old))
				b.must(os.MkdirAll(filepath.Join(old, "in the way"), 0o700))
				take()
				b.must(os.RemoveAll(old))
				b.must(WriteFile(old, nil))
				b.want("a", "1")
				b.must(b.Save(b.t.Context(), of("a"), nil))

				interrupt(b)
				take()
				b.want("a", "none")
				if exists(old) {
					t.Error("the file is still there")
				}
			})
		})
	}
}

func TestAnImportThatNeverReachedTheCardIsMadeAgain(t *testing.T) {
	onBoard(t, func(b *board) {
		old := filepath.Join(b.card, "old.json")
		b.must(WriteFile(old, nil))
		take := func() {
			b.must(b.Import(func() (map[Key]Record, error) { return map[Key]Record{of("a"): &figure{n: 1}}, nil }, old))
		}
		b.must(os.MkdirAll(filepath.Join(b.file(), "in the way"), 0o700))
		take()
		b.want("a", "1")
		b.powerOff()
		b.must(os.RemoveAll(b.file()))
		b.start()
		take()
		b.want("a", "1")
	})
}

type pulses struct {
	count   int64
	ceiling Ceiling
}

func (p *pulses) Fields(c *Codec) {
	c.Int64(&p.count)
	p.ceiling.Fields(c)
}

// publish is what the buffer does with a total. It reports whether that had to wait for the card.
func (b *board) publish(p *pulses) (shown int64, estimated, waited bool) {
	value, estimated := p.ceiling.Show(message.IntValue(p.count), time.Now().UnixMilli())
	riding := []Riding{{Change: b.Change(of("a"), p)}}
	b.Commit(riding, nil)
	if riding[0].Durable {
		b.must(b.Sync(context.Background()))
	}
	return value.Int(), estimated, riding[0].Durable
}

func TestATotalNeverFallsAndSaysWhenItIsAnEstimate(t *testing.T) {
	for seed := range uint64(10) {
		onBoard(t, func(b *board) {
			r := rand.New(rand.NewPCG(seed, 1))
			p := &pulses{}
			var last, rate int64
			estimates := 0
			for range 3000 {
				time.Sleep(time.Second)
				if r.IntN(100) == 0 {
					rate = r.Int64N(3) * r.Int64N(50)
				}
				p.count += r.Int64N(rate + 1)
				shown, estimated, _ := b.publish(p)
				if shown < last || estimated != (shown != p.count) {
					t.Fatalf("seed %d: %d after %d, counted %d, estimated %v", seed, shown, last, p.count, estimated)
				}
				last = shown
				if estimated {
					estimates++
				}
				if r.IntN(200) == 0 {
					b.powerCut()
					p = &pulses{}
					b.Load(of("a"), p)
				}
			}
			if estimates == 0 {
				t.Errorf("seed %d: no cut lost any ground", seed)
			}
		})
	}
}

func TestASteadyTotalNeedsOnlyTheCheckpointsAndAnIdleOneIsExact(t *testing.T) {
	onBoard(t, func(b *board) {
		p := &pulses{}
		for second := range 3600 {
			time.Sleep(time.Second)
			p.count += 10
			if _, _, waited := b.publish(p); waited && second > 180 {
				t.Fatalf("it waited for the card after %d s", second)
			}
		}
		for range 240 {
			time.Sleep(time.Second)
			b.publish(p)
		}
		b.powerCut()
		p = &pulses{}
		b.Load(of("a"), p)
		if shown, estimated, _ := b.publish(p); shown != 36_000 || estimated {
			t.Errorf("got %d, estimated %v", shown, estimated)
		}
	})
}

func TestValuesComeBackExactly(t *testing.T) {
	for _, v := range []message.Value{
		{}, message.BadValue("why"), message.BoolValue(true), message.IntValue(-1 << 63), message.UintValue(1<<64 - 1),
		message.DecimalValue(-2150, 2), message.Float32Value(0.1), message.Float64Value(-1e300), message.TextValue("Kühl\x00"),
		message.Marshal([]int{1}),
	} {
		var got Value
		if !decode(new(Codec).Encode(&Value{v}), false, &got) ||
			!got.Equal(v) ||
			got.Kind() != v.Kind() ||
			got.Places() != v.Places() {
			t.Errorf("%v came back as %v", v, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(wholeFile(1, 0, byDevice([]storedRecord{{key: of("a"), data: []byte{5, 2}}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Checksums stop most changes, so the bytes are also tried as a frame's body and as a record.
		parseRecords(data)
		decode(data, true, &Value{})
		if c := parse(data); c.closed && c.damaged {
			t.Error("a damaged file counts as whole")
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	s := newBoard(b)
	batch := make([]Riding, 100)
	keys := make([]Key, len(batch))
	for i := range keys {
		keys[i] = of(fmt.Sprint("meter-", i))
	}
	var c Codec
	p := &pulses{}
	for b.Loop() {
		p.count++
		for i := range batch {
			c.Encode(p)
			batch[i].Change = s.Encoded(keys[i], &c)
		}
		s.Commit(batch, nil)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(batch)), "ns/change")
}
