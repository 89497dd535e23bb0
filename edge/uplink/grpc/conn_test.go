package grpc

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

// fakeHub is the far end of a conn that has been welcomed.
type fakeHub struct {
	pb.UplinkService_ConnectClient
	conn     *conn
	up       chan *pb.ConnectRequest
	down     chan *pb.ConnectResponse
	requests chan command.Request
	answers  chan error
	seq      uint64
}

// welcomeMs is the hub's clock on the welcome.
const welcomeMs = 5000

func newFakeHub(t *testing.T) *fakeHub { return newSlowHub(t, 0) }

// newSlowHub is one whose welcome came welcomeTrip after the hello.
func newSlowHub(t *testing.T, welcomeTrip time.Duration) *fakeHub {
	return newHubWith(t, welcomeTrip, time.Minute)
}

func newHubWith(t *testing.T, welcomeTrip, keepalive time.Duration) *fakeHub {
	h := &fakeHub{
		up:       make(chan *pb.ConnectRequest, 99),
		down:     make(chan *pb.ConnectResponse),
		requests: make(chan command.Request, 9),
		answers:  make(chan error, 9),
	}
	env := uplink.Env{Log: slog.New(slog.DiscardHandler), Submit: func(r command.Request, reply func(command.Response)) {
		h.requests <- r
		reply(command.Response{ID: r.ID, Result: r.Params})
	}}
	h.conn = newConn(&transport{spec: &spec{settings: settings{Keepalive: keepalive}}, env: env}, nil)
	h.conn.stream = h
	h.conn.maxMessage = 1000
	h.conn.transit.answered(welcomeMs, time.Now().Add(-welcomeTrip))
	go h.conn.receive()
	go h.conn.keepAlive()
	t.Cleanup(h.conn.Close)
	return h
}

func (h *fakeHub) Send(r *pb.ConnectRequest) error {
	h.up <- r
	return nil
}

func (h *fakeHub) CloseSend() error { return nil }

func (h *fakeHub) Recv() (*pb.ConnectResponse, error) {
	select {
	case r := <-h.down:
		return r, nil
	case <-h.conn.Done():
		return nil, errClosed
	}
}

func (h *fakeHub) say(r *pb.ConnectResponse) {
	h.down <- r
	synctest.Wait()
}

func (h *fakeHub) ack(blocks, clock uint64) {
	h.say(&pb.ConnectResponse{ClockMs: clock, Body: &pb.ConnectResponse_Ack{Ack: &pb.Ack{Blocks: blocks}}})
}

func (h *fakeHub) command(json string, clock uint64) command.Request {
	h.say(&pb.ConnectResponse{
		ClockMs: clock,
		Body:    &pb.ConnectResponse_Command{Command: &pb.Command{Id: 7, Request: []byte(json)}},
	})
	return <-h.requests
}

// deliver has the gateway send one event.
func (h *fakeHub) deliver(t *testing.T, text string) {
	m := message.NewEvent("note", "", message.Normal, message.TextField("text", text))
	h.seq++
	m.Seq = h.seq
	if sent, err := h.conn.Send(
		t.Context(),
		[]*message.Message{m},
		1000,
		func(err error) { h.answers <- err },
	); err != nil || sent.Messages != 1 {
		t.Fatal(sent, err)
	}
}

func permanent(err error) bool {
	refusal, ok := errors.AsType[*uplink.Refusal](err)
	return ok && refusal.Permanent
}

func TestAcknowledgementsAreCumulativeAndCannotRunAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		for range 3 {
			h.deliver(t, "a")
		}
		for _, step := range [][2]int{{0, 0}, {2, 2}, {1, 2}, {4, 2}} {
			h.ack(uint64(step[0]), 0)
			if len(h.answers) != step[1] {
				t.Fatalf("%d answers after an ack of %d", len(h.answers), step[0])
			}
		}
		if err := h.conn.Err(); err == nil || !strings.Contains(err.Error(), "acknowledged 4 blocks, of 3") {
			t.Fatal(err)
		}
	})
}

func TestARefusalAnswersOnlyTheOldestBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		h.deliver(t, "a")
		h.deliver(t, "b")
		h.say(&pb.ConnectResponse{Body: &pb.ConnectResponse_Refusal{Refusal: &pb.Refusal{Reason: "no\x1b[2J"}}})
		if err := <-h.answers; !permanent(err) || err.Error() != `"no\x1b[2J"` || len(h.answers) > 0 || h.conn.Err() == nil {
			t.Fatal(err, len(h.answers), h.conn.Err())
		}
	})
}

func TestAnOversizeMessageIsRefusedAndTheStreamGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		h.deliver(t, strings.Repeat("x", 1000))
		if err := <-h.answers; !permanent(err) || len(h.up) > 0 {
			t.Fatal(err, len(h.up))
		}
		h.deliver(t, "small")
		if got, err := new(wire.Decoder).Decode((<-h.up).GetBlock()); err != nil || got[0].Get("text").Text() != "small" {
			t.Fatal(got, err)
		}
	})
}

func TestAQuietLinkIsTestedAndADeadOneDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		began := time.Now()
		for i := range 3 {
			if ping := <-h.up; ping.Body != nil || time.Since(began) != time.Duration(i+1)*time.Minute {
				t.Fatalf("%v after %v", ping, time.Since(began))
			}
			if i < 2 {
				h.ack(0, 0)
			}
		}
		<-h.conn.Done()
		if !errors.Is(h.conn.Err(), errSilent) || time.Since(began) != 3*time.Minute+answerTimeout {
			t.Fatal(h.conn.Err(), time.Since(began))
		}
	})
}

func TestABusyLinkNeedsNoKeepalives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		for range 10 {
			time.Sleep(50 * time.Second)
			h.ack(0, 0)
		}
		if len(h.up) > 0 {
			t.Fatal(<-h.up)
		}
	})
}

const ping = `{"id":1,"method":"ping"}`

func (h *fakeHub) wantAge(t *testing.T, clock uint64, want time.Duration) {
	t.Helper()
	if got := time.Since(h.command(ping, clock).Sent); (got - want).Abs() > 50*time.Millisecond {
		t.Errorf("the command is taken to be %v old, want %v", got, want)
	}
}

func TestTimeOnTheWayComesOffACommandsDeadline(t *testing.T) {
	// For a day, the hub's clock runs 200 ppm slow, 200 ppm fast or 1% fast.
	for _, tick := range []uint64{49_990, 50_010, 50_500} {
		synctest.Test(t, func(t *testing.T) {
			h := newFakeHub(t)
			clock := uint64(welcomeMs)
			for block := range uint64(24 * 72) {
				time.Sleep(50 * time.Second)
				clock += tick
				h.deliver(t, "a")
				h.ack(block+1, clock)
				<-h.up
				if <-h.answers != nil {
					t.Fatal("the block was refused")
				}
			}
			h.wantAge(t, clock, 0)
			time.Sleep(20 * time.Second)
			h.wantAge(t, clock, 20*time.Second)
		})
	}
}

func TestACommandThatStalledWithTheWelcomeIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newSlowHub(t, 25*time.Second)
		h.wantAge(t, welcomeMs+1000, 24*time.Second)
	})
}

func TestAKeepaliveClearsCommandsOfASlowWelcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newSlowHub(t, 25*time.Second)
		h.wantAge(t, welcomeMs, 25*time.Second)
		if first, second := <-h.up, <-h.up; first.Body != nil && second.Body != nil {
			t.Fatal("no keepalive in", first, second)
		}
		h.ack(0, welcomeMs)
		h.wantAge(t, welcomeMs, 0)
	})
}

func TestACommandWithoutTheHubsClockIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := newFakeHub(t).command(ping, 0); got.Invalid != errUndated || string(got.ID) != "1" {
			t.Errorf("%+v", got)
		}
	})
}

func TestAnAnswerTooLargeForTheHubSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newFakeHub(t)
		h.command(`{"id":"a","method":"echo","params":"`+strings.Repeat("x", 1000)+`"}`, welcomeMs)
		reply := (<-h.up).GetReply()
		if reply.Id != 7 || !strings.HasPrefix(string(reply.Response), `{"id":"a","error":{"code":"too_large"`) {
			t.Fatal(reply)
		}
	})
}

func TestSettingsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		`{url: "grpcs://hub.example", token: " abc\r\n"}`:        "",
		`{url: "grpc://127.0.0.1:7443/", linger: 0s}`:            "",
		`{url: "https://hub.example"}`:                           "grpcs://",
		`{url: "grpcs://hub.example/api"}`:                       "has no path",
		`{url: "grpcs://hub.example", token: "a b"}`:             "holds a space",
		`{url: "grpc://hub.example"}`:                            "not encrypted",
		`{url: "grpc://localhost", tls: {server_name: example}}`: "no effect",
		`{url: "grpcs://hub.example", keepalive: 10ms}`:          "keepalive",
	} {
		doc := conf.Parse("t.yaml", []byte(text))
		parse(doc.Root(), &uplink.Site{Gateway: "g"})
		got := doc.Warnings().Error()
		if err := doc.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
