package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// site is a NATS server, for hubs to be started on.
type site struct {
	*Fleet
	t    *testing.T
	nats *Embedded
}

func newSite(t *testing.T) *site {
	t.Parallel()
	embedded := must(StartEmbedded(t.TempDir(), 0, quiet))
	t.Cleanup(embedded.Close)
	nc := must(nats.Connect(embedded.URL))
	t.Cleanup(nc.Close)
	return &site{must(CreateFleet(t.Context(), nc, Storage{})), t, embedded}
}

type testHub struct {
	*Hub
	site   *site
	client *grpc.ClientConn
}

func (s *site) hub(limits Limits) *testHub {
	nc := must(nats.Connect(s.nats.URL))
	h := New(must(OpenFleet(s.t.Context(), nc)), limits, quiet)
	listener := must(Listen(s.t.Context(), "127.0.0.1:0"))
	stopped := make(chan error)
	go func() { stopped <- h.Run(s.t.Context(), listener, nil) }()
	client := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	s.t.Cleanup(func() {
		_ = client.Close()
		nc.Close()
		if err := <-stopped; err != nil {
			s.t.Error(err)
		}
	})
	return &testHub{h, s, client}
}

// stored lists the stream's records as "<gateway and leaf>:<epoch>/<seq>".
func (s *site) stored() (list []string) {
	state := must(s.data.Info(s.t.Context())).State
	for i := range state.Msgs {
		m := must(s.data.GetMsg(s.t.Context(), state.FirstSeq+i))
		var records []struct {
			Epoch string
			Seq   uint64
		}
		must(0, json.Unmarshal(m.Data, &records))
		for _, r := range records {
			list = append(list, fmt.Sprintf(
				"%s:%s/%d",
				strings.TrimPrefix(m.Subject, "tidegate."),
				strings.TrimLeft(r.Epoch, "0"),
				r.Seq,
			))
		}
	}
	return list
}

func (s *site) expect(want string) {
	s.t.Helper()
	if got := strings.Join(s.stored(), " "); got != want {
		s.t.Fatalf("the stream holds\n%s\nwant\n%s", got, want)
	}
}

// client is a gateway's end of a stream.
type client struct {
	pb.UplinkService_ConnectClient
	encoder wire.Encoder
	hangUp  func()
}

func (h *testHub) dial(name, token string) (*client, error) {
	ctx, cancel := context.WithTimeout(h.site.t.Context(), time.Minute)
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	c := &client{
		UplinkService_ConnectClient: must(pb.NewUplinkServiceClient(h.client).Connect(ctx, grpc.UseCompressor("gzip"))),
		hangUp:                      cancel,
	}
	_ = c.Send(&pb.ConnectRequest{
		Body: &pb.ConnectRequest_Hello{Hello: &pb.Hello{Gateway: name, Version: "v1", KeepaliveSeconds: 60}},
	})
	_, err := c.Recv()
	if err == nil {
		err = h.fleet.nc.Flush()
	}
	return c, err
}

func (h *testHub) connect(name string) *client {
	return must(h.dial(name, must(h.site.Issue(h.site.t.Context(), name))))
}

// deliver sends one block, and returns the answer.
func (c *client) deliver(batch ...*message.Message) (*pb.ConnectResponse, error) {
	_ = c.Send(&pb.ConnectRequest{Body: &pb.ConnectRequest_Block{Block: c.encoder.Encode(batch, 1<<30, 1<<30)}})
	return c.Recv()
}

func (c *client) reply(id uint64, text string) {
	must(0, c.Send(&pb.ConnectRequest{Body: &pb.ConnectRequest_Reply{Reply: &pb.Reply{Id: id, Response: []byte(text)}}}))
}

func readings(epoch message.Epoch, lane message.Lane, seqs ...uint64) (batch []*message.Message) {
	for _, seq := range seqs {
		batch = append(batch, &message.Message{
			Schema: message.NewSchema(message.Telemetry, "n"),
			Device: "meter",
			Values: []message.Value{message.UintValue(seq * 10)},
			Epoch:  epoch,
			Lane:   lane,
			Seq:    seq,
			Stamp:  clock.Stamp{Unix: 1000 + int64(seq)},
		})
	}
	return batch
}

func note(seq uint64, text string) *message.Message {
	m := message.NewEvent("note", "", message.Normal, message.TextField("text", text))
	m.Epoch = 1
	m.Seq = seq
	m.Stamp.Unix = 1000
	return m
}

func wantStatus(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestRecordsAreStoredAsJSONInOrderBeforeTheAck(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	answer := must(h.connect("g").deliver(slices.Concat(
		readings(1, message.Normal, 1, 2),
		[]*message.Message{note(3, "hi")},
		readings(1, message.Normal, 9),
	)...))
	s.expect("g.telemetry:1/1 g.telemetry:1/2 g.events:1/3 g.telemetry:1/9")
	want := `[{"device":"meter","ts":1009,"epoch":"00000001","seq":9,"values":{"n":90}}]`
	got := must(last(t.Context(), s.data, "tidegate.g.telemetry")).Data
	if string(got) != want || answer.GetAck().GetBlocks() != 1 {
		t.Errorf("%s, answered by %v", got, answer)
	}
	page := httptest.NewRecorder()
	h.Handler(nil).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		"\ntidegate_hub_gateways 1\n",
		"\ntidegate_hub_records_total 4\n",
		"\ntidegate_hub_messages_total 3\n",
	} {
		if !strings.Contains(page.Body.String(), line) {
			t.Errorf("no %q in\n%s", line, page.Body)
		}
	}
}

func TestAnotherHubDropsRepeatsForEachEpochAndLane(t *testing.T) {
	s := newSite(t)
	first := s.hub(DefaultLimits).connect("g")
	must(first.deliver(readings(1, message.Normal, 1, 4)...))
	must(first.deliver(readings(1, message.High, 7)...))
	must(first.deliver(readings(2, message.Normal, 2)...))
	second := s.hub(DefaultLimits).connect("g")
	must(second.deliver(readings(1, message.High, 7)...))
	must(second.deliver(readings(1, message.Normal, 1)...))
	must(second.deliver(readings(1, message.Normal, 4, 5)...))
	if answer := must(second.deliver(readings(2, message.Normal, 2, 3)...)); answer.GetAck().GetBlocks() != 4 {
		t.Error(answer)
	}
	s.expect("g.telemetry:1/1 g.telemetry:1/4 g.telemetry:1/7 g.telemetry:2/2 g.telemetry:1/5 g.telemetry:2/3")
	_, err := first.Recv()
	wantStatus(t, err, codes.Aborted, "a newer connection")
}

func TestAHubThatWakesLateCannotStoreARecordAgain(t *testing.T) {
	s := newSite(t)
	var writers [2]publisher
	for i := range writers {
		writers[i] = publisher{fleet: s.Fleet, gateway: "g", filter: Subject("g", "*"), counts: &counts{}}
		must(0, writers[i].refresh(t.Context()))
	}
	batch := append([]*message.Message{note(1, "a")}, readings(1, message.Normal, 2, 3)...)
	must(writers[0].store(t.Context(), batch[:2]))
	must(writers[1].store(t.Context(), batch))
	must(writers[0].store(t.Context(), batch[2:]))
	s.expect("g.events:1/1 g.telemetry:1/2 g.telemetry:1/3")
}

func TestPositionsOutlastTheRecords(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	c := h.connect("g")
	must(c.deliver(readings(1, message.Normal, 1)...))
	must(0, s.data.Purge(t.Context()))
	must(c.deliver(readings(1, message.Normal, 1, 2)...))
	s.expect("g.telemetry:1/2")
	c.hangUp()
	eventually(t, "the gateway to be offline", func() bool { return !must(s.Gateways(t.Context()))[0].Online })
	must(0, s.data.Purge(t.Context()))
	must(h.connect("g").deliver(readings(1, message.Normal, 2, 3)...))
	s.expect("g.telemetry:1/3")
}

func TestNothingIsAcknowledgedWhileTheStreamIsFull(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	c := h.connect("g")
	config := s.data.CachedInfo().Config
	config.MaxMsgs = 1
	must(s.js.UpdateStream(t.Context(), config))
	must(c.deliver(readings(1, message.Normal, 1)...))
	answered := make(chan *pb.ConnectResponse, 1)
	go func() { answered <- must(c.deliver(readings(1, message.Normal, 2)...)) }()
	eventually(t, "failed attempts", func() bool { return h.counts.publishErrors.Load() >= 2 })
	if len(answered) > 0 {
		t.Fatal(<-answered)
	}
	config.MaxMsgs = -1
	must(s.js.UpdateStream(t.Context(), config))
	if answer := <-answered; answer.GetAck().GetBlocks() != 2 {
		t.Error(answer)
	}
	s.expect("g.telemetry:1/1 g.telemetry:1/2")
}

func TestAGatewayCanOnlyBeItself(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	a := must(s.Issue(t.Context(), "a"))
	b := must(s.Issue(t.Context(), "b"))
	live := must(h.dial("b", b))
	_, err := h.dial("b", a)
	wantStatus(t, err, codes.PermissionDenied, `credentials are for "a", but it is named "b"`)
	for token, want := range map[string]string{
		"":       "neither a token",
		"secret": "not one that",
		"tg1.YQ": "not one that",
		a + "x":  "not issued here",
		"tg1.Yg" + a[strings.LastIndexByte(a, '.'):]: "not issued here",
	} {
		_, err := h.dial("b", token)
		wantStatus(t, err, codes.Unauthenticated, want)
	}
	must(live.deliver(readings(1, message.Normal, 1)...))
	s.expect("b.telemetry:1/1")
}

func TestRevokingATokenEndsOnlyItsStream(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	old := must(s.Issue(t.Context(), "g"))
	token := must(s.Issue(t.Context(), "g"))
	c := must(h.dial("g", token))
	must(0, s.Revoke(t.Context(), "g", must(s.Tokens(t.Context(), "g"))[0].ID()))
	_, err := h.dial("g", old)
	wantStatus(t, err, codes.Unauthenticated, "revoked")
	must(c.deliver(readings(1, message.Normal, 1)...))
	if tokens, known, err := s.RevokeAll(t.Context(), "g"); tokens != 1 || !known || err != nil {
		t.Fatal(tokens, known, err)
	}
	_, err = c.Recv()
	wantStatus(t, err, codes.Unauthenticated, "revoked")
	if entry := must(last(t.Context(), s.registry, credentialsOf+"g")).Data; strings.Contains(string(entry), "sha256") {
		t.Errorf("left in the registry: %s", entry)
	}
}

func TestNamesStayOneTokenOfASubject(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	names := []string{"*", ">", "Werk 7.süd", "a", "a%2Eb", "a.b", "a\u00a0b", "工場"}
	for _, name := range names {
		must(h.connect(name).deliver(readings(1, message.Normal, 1)...))
	}
	s.expect(strings.Join([]string{
		"%2A",
		"%3E",
		"Werk%207%2Esüd",
		"a",
		"a%252Eb",
		"a%2Eb",
		"a%C2%A0b",
		"工場",
	}, ".telemetry:1/1 ") + ".telemetry:1/1")
	list := must(s.Gateways(t.Context()))
	if !slices.EqualFunc(list, names, func(g Gateway, name string) bool { return g.Name == name && g.Online && g.Tokens == 1 }) {
		t.Error(list)
	}
	for _, name := range []string{"", "a\r\nPUB x", "a/b", "\xff", strings.Repeat("a", 201)} {
		if _, err := s.Issue(t.Context(), name); err == nil {
			t.Errorf("issued a token for %q", name)
		}
	}
}

func TestACommandReachesTheHubThatHoldsTheGateway(t *testing.T) {
	s := newSite(t)
	first := s.hub(DefaultLimits)
	second := s.hub(DefaultLimits)
	first.connect("g")
	other := first.connect("*")
	c := second.connect("g")
	eventually(t, "the first hub to let go", func() bool { return first.counts.gateways.Load() == 1 })
	must(0, first.fleet.nc.Flush())
	answers := make(chan string)
	call := func() { answers <- string(must(s.Call(t.Context(), "g", []byte(`{"id":"a1"}`)))) }

	go call()
	command := must(c.Recv()).GetCommand()
	other.reply(command.Id, `"forged"`)
	if answer := must(other.deliver(note(1, ""))); answer.GetAck() == nil {
		t.Errorf("another gateway got %v", answer)
	}
	c.reply(command.Id, `"done"`)
	if got := <-answers; got != `"done"` || string(command.Request) != `{"id":"a1"}` {
		t.Errorf("%s, for %s", got, command.Request)
	}

	go call()
	must(c.Recv())
	c.hangUp()
	if got := <-answers; !strings.Contains(got, `"code":"outcome_unknown"`) || !strings.Contains(got, `"id":"a1"`) {
		t.Error(got)
	}
	eventually(t, "the gateway to be unreachable", func() bool {
		_, err := s.Call(t.Context(), "g", nil)
		return err != nil && strings.Contains(err.Error(), "not connected")
	})
}

func TestACallIsDatedByItsTicket(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	c := h.connect("g")
	requests := must(s.nc.SubscribeSync("tidegate.g.rpc"))
	go func() { _, _ = s.Call(t.Context(), "g", []byte("{}")) }()
	sent := must(c.Recv())
	c.reply(sent.GetCommand().Id, "{}")
	must(c.deliver(note(1, "")))
	must(requests.NextMsg(time.Minute))
	ticket := must(requests.NextMsg(time.Minute)).Header.Get(ticketHeader)
	if want := fmt.Sprint(h.id, " ", sent.ClockMs-1); ticket != want {
		t.Errorf("the ticket is %q, want %q", ticket, want)
	}
	for _, ticket := range []string{"another-hub 0", h.id + " 99999999", h.id + " -1"} {
		answer := must(s.nc.RequestMsg(&nats.Msg{
			Subject: "tidegate.g.rpc",
			Header:  nats.Header{ticketHeader: {ticket}},
		}, time.Minute))
		if !strings.Contains(string(answer.Data), `"expired"`) {
			t.Errorf("%s: %s", ticket, answer.Data)
		}
	}
}

func TestCommandsKeepTheirOrderUpToTheLimit(t *testing.T) {
	s := newSite(t)
	c := s.hub(DefaultLimits).connect("g")
	for i := range maxPending {
		must(0, s.nc.Publish("tidegate.g.rpc", fmt.Append(nil, i)))
	}
	if got := must(s.Call(t.Context(), "g", nil)); !strings.Contains(string(got), `"busy"`) {
		t.Errorf("%s", got)
	}
	for i := range maxPending {
		got := must(c.Recv()).GetCommand()
		if string(got.Request) != fmt.Sprint(i) {
			t.Fatalf("command %s came in place of %d", got.Request, i)
		}
		c.reply(got.Id, "{}")
	}
	must(c.deliver(note(1, ""))) // so that no command is pending at the stop
}

func TestLimits(t *testing.T) {
	s := newSite(t)
	small := s.hub(Limits{MessageBytes: 16 << 10, Rate: 10_000, Gateways: 1})
	c := small.connect("a")
	_, err := small.dial("b", must(s.Issue(t.Context(), "b")))
	wantStatus(t, err, codes.ResourceExhausted, "limit of 1 gateways")
	for seq := uint64(1); small.counts.throttledNanos.Load() == 0; seq++ {
		must(c.deliver(note(1, strings.Repeat("x", 15<<10))))
		if seq > 1000 {
			t.Fatal("the gateway was never slowed down")
		}
	}
	_, err = c.deliver(note(2, strings.Repeat("x", 1<<20)))
	wantStatus(t, err, codes.ResourceExhausted, "after decompression larger than max")

	// Each of these bytes takes six in JSON, which makes the second record too large for NATS.
	c = s.hub(DefaultLimits).connect("c")
	answer := must(c.deliver(note(1, "fits"), note(2, strings.Repeat("\x01", 200_000)), note(3, "comes after")))
	if !strings.Contains(answer.GetRefusal().GetReason(), "over NATS's limit") {
		t.Error(answer)
	}
	_, err = c.deliver(note(4, ""))
	wantStatus(t, err, codes.InvalidArgument, "over NATS's limit")
	s.expect("a.events:1/1 c.events:1/1")
}

func TestABlockLargerThanANATSMessageIsSplit(t *testing.T) {
	s := newSite(t)
	var batch []*message.Message
	for seq := range uint64(30) {
		batch = append(batch, note(seq+1, strings.Repeat("\x01", 10_000)))
	}
	must(s.hub(DefaultLimits).connect("g").deliver(batch...))
	if got := s.stored(); len(got) != 30 || got[29] != "g.events:1/30" {
		t.Error(got)
	}
}

func TestHealthFollowsNATS(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	await := func(want healthpb.HealthCheckResponse_ServingStatus, code int) {
		eventually(t, want.String(), func() bool {
			page := httptest.NewRecorder()
			h.Handler(nil).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/healthz", nil))
			return must(healthpb.NewHealthClient(h.client).Check(t.Context(), &healthpb.HealthCheckRequest{})).Status == want &&
				page.Code == code
		})
	}
	await(healthpb.HealthCheckResponse_SERVING, 200)
	s.nats.Close()
	await(healthpb.HealthCheckResponse_NOT_SERVING, 503)
}

func TestTheEmbeddedServerNeedsItsPassword(t *testing.T) {
	s := newSite(t)
	if _, err := nats.Connect(s.nc.ConnectedAddr()); err == nil || !strings.Contains(err.Error(), "Authorization") {
		t.Error(err)
	}
}

func TestAStreamIsChangedOnlyWhenAskedAndMustKeepItsMessages(t *testing.T) {
	s := newSite(t)
	must(CreateFleet(t.Context(), s.nc, Storage{Retention: time.Minute}))
	config := must(CreateFleet(t.Context(), s.nc, Storage{})).data.CachedInfo().Config
	if config.MaxAge != time.Minute {
		t.Error(config.MaxAge)
	}
	must(0, s.js.DeleteStream(t.Context(), DataStream))
	config.Retention = jetstream.WorkQueuePolicy
	must(s.js.CreateStream(t.Context(), config))
	if _, err := CreateFleet(t.Context(), s.nc, Storage{}); err == nil || !strings.Contains(err.Error(), "`limits` retention") {
		t.Error(err)
	}
}
