package wire

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

func row(schema *message.Schema, seq uint64, values ...message.Value) *message.Message {
	return &message.Message{Schema: schema, Device: "d", Epoch: 1, Seq: seq, Values: values}
}

func TestTablesAreAsInTheProtocolsExample(t *testing.T) {
	schema := message.NewSchema(message.Telemetry, "temp", "state")
	var e Encoder
	first := e.Encode([]*message.Message{
		row(schema, 1, message.DecimalValue(215, 1), message.IntValue(7)),
		row(schema, 2, message.DecimalValue(213, 1), message.BadValue("timeout")),
	}, 1000, 1000)
	next := e.Encode([]*message.Message{row(schema, 5, message.DecimalValue(214, 1), message.IntValue(7))}, 1000, 1000)
	wantTable := &pb.Table{Forms: []uint32{21, 2, 3, 1, 1, 1}, Deltas: []int64{215, -2, 7}, Texts: []string{"timeout"}}
	if !proto.Equal(first.Tables[0], wantTable) {
		t.Errorf("first table: %v", first.Tables[0])
	}
	want := &pb.Block{
		Lane:      pb.Lane_LANE_NORMAL,
		Epoch:     1,
		Series:    []uint32{0},
		SeqDeltas: []uint64{5},
		TsDeltas:  []int64{0},
		Tables:    []*pb.Table{{Forms: []uint32{21, 1, 3, 1}, Deltas: []int64{1, 0}}},
	}
	if !proto.Equal(next, want) {
		t.Errorf("next block: %v", next)
	}
}

func randomValue(r *rand.Rand) (v message.Value) {
	switch r.IntN(11) {
	case 0:
		return message.BadValue("timeout")
	case 1:
		return message.BoolValue(r.IntN(2) == 0)
	case 2:
		return message.IntValue(int64(r.Uint64()))
	case 3:
		return message.IntValue([]int64{math.MinInt64, -1, 0, math.MaxInt64}[r.IntN(4)])
	case 4:
		return message.UintValue(r.Uint64())
	case 5:
		return message.DecimalValue(int64(r.Uint64())>>r.IntN(64), r.IntN(message.MaxPlaces+1))
	case 6:
		return message.Float32Value(math.Float32frombits(r.Uint32()))
	case 7:
		return message.Float64Value(math.Float64frombits(r.Uint64()))
	case 8:
		return message.TextValue(strings.Repeat([]string{"", "a\"\n", "süd", "\xff\xfe"}[r.IntN(4)], r.IntN(40)))
	case 9:
		_ = v.UnmarshalJSON([]byte(`{"a":[1,"b"]}`))
	}
	return v
}

func randomMessages(r *rand.Rand, count int) (messages []*message.Message) {
	schemas := []*message.Schema{
		message.NewSchema(
			message.Telemetry,
			"a",
			"b",
			"c",
			"d",
			"e",
		), message.NewSchema("alarm", "süd", "\xff"), message.NewSchema("online"),
	}
	epoch := message.Epoch(r.Uint32())
	seq := uint64(0)
	lane := message.Lanes[r.IntN(2)]
	for range count {
		seq += 1 + r.Uint64N(1<<r.IntN(30))
		if r.IntN(100) == 0 {
			epoch = message.Epoch(r.Uint32())
			seq = 1
		}
		m := &message.Message{
			Schema: schemas[r.IntN(3)],
			Device: []string{"", "boiler", "d\xc3"}[r.IntN(3)],
			Epoch:  epoch,
			Seq:    seq,
			Lane:   lane,
			Stamp:  clock.Stamp{Unix: r.Int64N(1<<42) - 1000, Unsynced: r.IntN(50) == 0},
		}
		for range m.Schema.Names {
			m.Values = append(m.Values, randomValue(r))
		}
		messages = append(messages, m)
	}
	return messages
}

// record reads m as a consumer would.
func record(t *testing.T, m *message.Message) (parsed map[string]any) {
	decoder := json.NewDecoder(strings.NewReader(string(m.AppendJSON(nil))))
	decoder.UseNumber()
	if err := decoder.Decode(&parsed); err != nil {
		t.Fatal(err)
	}
	parsed["lane"] = m.Lane
	return parsed
}

// cross sends one block through protobuf, checks what comes out, and returns the block as sent.
func cross(t *testing.T, e *Encoder, d *Decoder, batch []*message.Message, maxBytes int) *pb.Block {
	t.Helper()
	block := e.Encode(batch, 1<<30, maxBytes)
	data, err := proto.Marshal(&pb.ConnectRequest{Body: &pb.ConnectRequest_Block{Block: block}})
	if err != nil || len(data) > maxBytes && len(block.Series) > 1 {
		t.Fatalf("%d records took %d bytes of %d: %v", len(block.Series), len(data), maxBytes, err)
	}
	var request pb.ConnectRequest
	if err := proto.Unmarshal(data, &request); err != nil {
		t.Fatal(err)
	}
	got, err := d.Decode(request.GetBlock())
	if err != nil || len(got) != len(block.Series) {
		t.Fatalf("decoded %d of %d records: %v", len(got), len(block.Series), err)
	}
	for i := range got {
		if got, want := record(t, &got[i]), record(t, batch[i]); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	return block
}

func TestEveryRecordCrossesUnchangedHoweverItIsBatched(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		var e Encoder
		var d Decoder
		for messages := randomMessages(r, 300); len(messages) > 0; {
			batch := messages[:1+r.IntN(len(messages))]
			if r.IntN(20) == 0 {
				e.Encode(batch, 1<<20, 1<<20) // and never sent
				e.Forget()
			}
			messages = messages[len(cross(t, &e, &d, batch, 1<<r.IntN(15)).Series):]
		}
	}
}

// The delivery sizes its window by the bytes that were sent, so blocks far below the wanted size would keep it shut.
func TestBlocksComeCloseToTheWantedSize(t *testing.T) {
	const want = 4000
	for name, messages := range map[string][]*message.Message{
		"long tables":  walk(10),
		"one row each": walk(100),
		"random":       randomMessages(rand.New(rand.NewPCG(3, 0)), 1000),
	} {
		var e Encoder
		for _, m := range messages {
			m.Epoch = 1
			m.Seq = 1
		}
		for len(messages) > 0 {
			block := e.Encode(messages, want, 1<<20)
			messages = messages[len(block.Series):]
			if size := proto.Size(block); size > want*5/4 || size < want*3/4 && len(messages) > 0 {
				t.Errorf("%s: a block of %d bytes", name, size)
			}
		}
	}
}

func TestEverChangingSchemasStayWithinTheReceiversLimit(t *testing.T) {
	var messages []*message.Message
	for i := range 1200 {
		names := make([]string, 40)
		for j := range names {
			names[j] = fmt.Sprintf("%0150d", i*40+j)
		}
		messages = append(
			messages,
			row(message.NewSchema(message.Telemetry, names...), uint64(i+1), make([]message.Value, 40)...),
		)
	}
	var e Encoder
	var d Decoder
	forgot := 0
	for len(messages) > 0 {
		block := cross(t, &e, &d, messages, 1<<30)
		messages = messages[len(block.Series):]
		if block.Forget {
			forgot++
		}
	}
	if forgot == 0 {
		t.Error("the encoder never forgot")
	}
}

func TestBadBlocksAreRefusedWithTheirCause(t *testing.T) {
	wide := make([]string, 1000)
	for i := range wide {
		wide[i] = fmt.Sprint(i)
	}
	rows := func(b *pb.Block, n int) {
		b.Series = make([]uint32, n)
		b.SeqDeltas = slices.Repeat([]uint64{1}, n)
		b.TsDeltas = make([]int64, n)
	}
	for _, c := range []struct {
		want  string
		spoil func(*pb.Block)
	}{
		{"unknown lane", func(b *pb.Block) { b.Lane = 0 }},
		{"1 to 16384 records", func(b *pb.Block) { rows(b, 0) }},
		{"1 to 16384 records", func(b *pb.Block) { rows(b, MaxRecords+1) }},
		{"differ in length", func(b *pb.Block) { b.TsDeltas = nil }},
		{"differ in length", func(b *pb.Block) { b.TsUnsynced = []bool{true, true} }},
		{"must rise", func(b *pb.Block) { b.SeqDeltas[0] = 0 }},
		{"below 2^53", func(b *pb.Block) { b.SeqDeltas[0] = 1 << 53 }},
		{"schema 4294967295", func(b *pb.Block) { b.NewSeries[0].Schema = math.MaxUint32 }},
		{"series 1 has not", func(b *pb.Block) { b.Series[0] = 1 }},
		{`"a" twice`, func(b *pb.Block) { b.NewSchemas[0].Names = []string{"a", "a"} }},
		{"0 tables for 1", func(b *pb.Block) { b.Tables = nil }},
		{"malformed", func(b *pb.Block) { b.Tables[0].Deltas = nil }},
		{"malformed", func(b *pb.Block) { b.Tables[0].Forms = []uint32{3, math.MaxUint32} }},
		{"malformed", func(b *pb.Block) { b.Tables[0] = &pb.Table{Forms: []uint32{9, 1}, Texts: []string{`1},{"device":"x"`}} }},
		{"262144 cells", func(b *pb.Block) {
			b.NewSchemas[0].Names = wide
			rows(b, 263)
		}},
		{"8 MiB", func(b *pb.Block) {
			b.NewSchemas[0].Names = wide
			b.NewSeries = slices.Repeat(b.NewSeries, 1100)
		}},
	} {
		block := new(Encoder).Encode([]*message.Message{row(message.NewSchema("t", "a"), 1, message.IntValue(1))}, 1000, 1000)
		c.spoil(block)
		if _, err := new(Decoder).Decode(block); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(4) {
		data, _ := proto.Marshal(new(Encoder).Encode(randomMessages(rand.New(rand.NewPCG(seed, 0)), 5), 1<<20, 1<<20))
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d Decoder
		for range 2 {
			var block pb.Block
			if proto.Unmarshal(data, &block) != nil {
				return
			}
			messages, err := d.Decode(&block)
			if err != nil {
				return
			}
			for i := range messages {
				if text := messages[i].AppendJSON(nil); !json.Valid(text) {
					t.Fatalf("not JSON: %s", text)
				}
			}
		}
	})
}

// walk is ten polls of each device, whose 50 points wander as decimals, floats and counters.
func walk(devices int) (messages []*message.Message) {
	r := rand.New(rand.NewPCG(1, 2))
	names := make([]string, 50)
	for i := range names {
		names[i] = fmt.Sprint("point_", i)
	}
	schema := message.NewSchema(message.Telemetry, names...)
	for i := range 10 * devices {
		m := row(schema, uint64(i+1))
		m.Device = fmt.Sprint("meter-", i%devices)
		m.Stamp.Unix = 1.7e12 + int64(i)
		for col := range names {
			n := int64(1000*col + r.IntN(20))
			m.Values = append(
				m.Values,
				[]message.Value{
					message.DecimalValue(n, 1),
					message.Float32Value(float32(n) / 7),
					message.IntValue(int64(i)),
				}[col%3],
			)
		}
		messages = append(messages, m)
	}
	return messages
}

func BenchmarkBlock(b *testing.B) {
	for _, devices := range []int{10, 100} {
		messages := walk(devices)
		perValue := func(b *testing.B) {
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(messages)*50), "ns/value")
		}
		b.Run(fmt.Sprint("encode/devices=", devices), func(b *testing.B) {
			var e Encoder
			for b.Loop() {
				_, _ = proto.Marshal(e.Encode(messages, 1<<30, 1<<30))
			}
			perValue(b)
		})
		b.Run(fmt.Sprint("decode/devices=", devices), func(b *testing.B) {
			data, _ := proto.Marshal(new(Encoder).Encode(messages, 1<<30, 1<<30))
			for b.Loop() {
				var block pb.Block
				_ = proto.Unmarshal(data, &block)
				if _, err := new(Decoder).Decode(&block); err != nil {
					b.Fatal(err)
				}
			}
			perValue(b)
		})
	}
}
