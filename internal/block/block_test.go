package block

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

func anyValue(r *rand.Rand) (v message.Value) {
	switch r.IntN(10) {
	case 0:
		return message.BadValue("timeout")
	case 1:
		return message.BoolValue(r.IntN(2) == 0)
	case 2:
		return message.IntValue([]int64{math.MinInt64, math.MaxInt64, 0, r.Int64()}[r.IntN(4)])
	case 3:
		return message.UintValue(r.Uint64())
	case 4:
		return message.DecimalValue(-r.Int64(), r.IntN(message.MaxPlaces+1))
	case 5:
		return message.Float32Value(math.Float32frombits(r.Uint32()))
	case 6:
		return message.Float64Value(math.Float64frombits(r.Uint64()))
	case 7:
		return message.TextValue(strings.Repeat("é\x00\xff", r.IntN(3)))
	case 8:
		_ = v.UnmarshalJSON([]byte(`{"a":[1,2.50]}`))
	}
	return v
}

func anyMessages(r *rand.Rand) (batch []*message.Message) {
	var seq uint64
	for range 1 + r.IntN(30) {
		seq += 1 + r.Uint64N(1<<r.IntN(40))
		m := &message.Message{
			Schema:  message.NewSchema([]string{message.Telemetry, "alarm"}[r.IntN(2)], []string{"a", "", "c"}[:r.IntN(4)]...),
			Device:  []string{"", "pump"}[r.IntN(2)],
			Lane:    message.Lane(r.IntN(2)),
			Epoch:   message.Epoch(r.Uint32()),
			Seq:     seq,
			Stamp:   clock.Stamp{Unix: int64(r.Uint64()), Mono: int64(r.Uint64()), Boot: r.Uint64(), Unsynced: r.IntN(2) == 0},
			Uplinks: [][]string{nil, {}, {"a", "b"}}[r.IntN(3)],
			Values:  []message.Value{},
		}
		for range m.Schema.Names {
			m.Values = append(m.Values, anyValue(r))
		}
		batch = append(batch, m)
	}
	return batch
}

func TestBlocksGiveBackExactlyWhatWentIn(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 2))
		want := anyMessages(r)
		block := Encode(want)
		if got, err := Decode(block); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %v", seed, err)
		}
		block[r.IntN(len(block))] ^= 1 << r.IntN(8)
		if _, err := Decode(block); err == nil {
			t.Fatalf("seed %d: a flipped bit went unnoticed", seed)
		}
	}
}

// FuzzDecodeBlock also gives the input a valid checksum and frame, to get past those.
func FuzzDecodeBlock(f *testing.F) {
	for seed := range uint64(8) {
		block := Encode(anyMessages(rand.New(rand.NewPCG(seed, 3))))
		body, _ := decompressor().DecodeAll(block[1:len(block)-4], nil)
		f.Add(block[:len(block)-4])
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, block := range [][]byte{
			data,
			AppendChecksum(slices.Clone(data)),
			AppendChecksum(compressor().EncodeAll(data, []byte{format})),
		} {
			messages, err := Decode(block)
			if err != nil {
				continue
			}
			for _, m := range messages {
				m.AppendJSON(nil)
			}
			if again, err := Decode(Encode(messages)); err != nil || len(again) != len(messages) {
				t.Errorf("what was decoded does not encode: %v", err)
			}
		}
	})
}
