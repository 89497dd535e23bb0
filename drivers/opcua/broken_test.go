//go:build !slim

package opcua

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// scriptedChannel returns a channel to a server that claims to have no limits, and answers as told.
func scriptedChannel(t *testing.T, answer func(ua.Request) ua.Response) *channel {
	limits := &uacp.Acknowledge{ReceiveBufSize: maxChunk, SendBufSize: maxChunk, MaxMessageSize: 1 << 31, MaxChunkCount: 1 << 31}
	listener := must(uacp.Listen(t.Context(), "opc.tcp://127.0.0.1:0", limits))
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn := must(listener.Accept(t.Context()))
		defer conn.Close()
		config := &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone}
		secure := must(uasc.NewServerSecureChannel("", conn, config, make(chan error, 1), 1, 1, 1))
		for m := secure.Receive(t.Context()); m.Err == nil; m = secure.Receive(t.Context()) {
			if m.Request() == nil {
				continue
			}
			response := answer(m.Request())
			if response == nil {
				return
			}
			response.SetHeader(&ua.ResponseHeader{ServiceDiagnostics: &ua.DiagnosticInfo{}})
			_ = secure.SendResponseWithContext(t.Context(), m.RequestID, response)
		}
	}()
	a := &access{Timeout: time.Minute}
	a.URL.Scheme = scheme
	a.URL.Host = listener.Addr().(*net.TCPAddr).String()
	c := must(openChannel(t.Context(), a, nil, nil, nil))
	t.Cleanup(func() {
		c.close()
		<-done
		_ = listener.Close()
	})
	return c
}

func TestAnAnswerThatMakesNoSenseEndsTheSession(t *testing.T) {
	huge := &ua.DataValue{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(strings.Repeat("x", 4*maxMessage))}
	for want, response := range map[string]ua.Response{
		"too many chunk bytes":   &ua.ReadResponse{Results: []*ua.DataValue{huge, huge}},
		"gave 1 values for 2":    &ua.ReadResponse{Results: []*ua.DataValue{{}}},
		"with a *ua.WriteRespon": &ua.WriteResponse{},
	} {
		s := &session{channel: scriptedChannel(t, func(ua.Request) ua.Response { return response })}
		if _, err := s.readOnce(t.Context(), healthNodes()); !strings.Contains(fmt.Sprint(err), want) || s.life.Err() == nil {
			t.Errorf("got %v, want %q and the session's end", err, want)
		}
	}
}

func TestAServersLimitsDoNotBecomeThoseOfOtherConnections(t *testing.T) {
	before := *uacp.DefaultClientACK
	scriptedChannel(t, func(ua.Request) ua.Response { return nil })
	if *uacp.DefaultClientACK != before {
		t.Errorf("the library's limits went from %+v to %+v", before, *uacp.DefaultClientACK)
	}
}

func TestAWriteThatIsNotAnsweredHasAnUnknownOutcome(t *testing.T) {
	s := &session{channel: scriptedChannel(t, func(ua.Request) ua.Response { return nil })}
	err := s.write(t.Context(), &ua.WriteValue{NodeID: standardNode(1), Value: &ua.DataValue{}})
	if !errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestAnElementIsNotWrittenToAServerThatIgnoresRanges(t *testing.T) {
	namespaces := []string{"urn:a"}
	s := &session{namespaces: namespaces, maxRead: 10, channel: scriptedChannel(t, func(ua.Request) ua.Response {
		response := &ua.ReadResponse{}
		for _, v := range []any{standardNode(6), int32(1), []int32{1, 2, 3}, int32(0), namespaces} {
			response.Results = append(response.Results, &ua.DataValue{EncodingMask: ua.DataValueValue, Value: ua.MustVariant(v)})
		}
		return response
	})}
	_, err := s.formOf(t.Context(), &ua.WriteValue{NodeID: standardNode(1), IndexRange: "1"})
	if !strings.Contains(fmt.Sprint(err), "does not give element 1 by itself") {
		t.Errorf("got %v", err)
	}
}

func TestAWritesStatusTellsItsOutcome(t *testing.T) {
	for status, want := range map[ua.StatusCode]error{
		ua.StatusGood:               nil,
		ua.StatusGoodClamped:        drivers.ErrOutcomeUnknown,
		ua.StatusUncertain:          drivers.ErrOutcomeUnknown,
		ua.StatusBadNoCommunication: drivers.ErrOutcomeUnknown,
		ua.StatusBadTypeMismatch:    drivers.ErrRefused,
	} {
		if err := outcome(status); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", statusName(status), err, want)
		}
	}
}

func TestANodeThatIsTooLargeFailsAlone(t *testing.T) {
	s := &session{channel: &channel{life: t.Context()}}
	send := func(part []string) ([]string, error) {
		if strings.Contains(fmt.Sprint(part), "huge") {
			return nil, refusal{ua.StatusBadResponseTooLarge}
		}
		return part, nil
	}
	batch := 4
	got := must(inBatches(s, []string{"a", "huge", "b", "c", "d"}, &batch, send, "bad"))
	if fmt.Sprint(got) != "[a bad b c d]" || batch != 4 {
		t.Errorf("got %v, with batches of %d", got, batch)
	}
}

func TestLostChangesAreCounted(t *testing.T) {
	var sent []string
	push := func(m *message.Message) {
		if m.Schema.Type == message.Telemetry {
			sent = append(sent, m.Values[0].String())
		}
	}
	d := &device{
		spec: &spec{profile: &profile{read: []*point{{}}, schema: message.NewSchema(message.Telemetry, "v")}},
		feed: drivers.NewFeed("d", message.Normal, push, slog.New(slog.DiscardHandler)),
	}
	defer d.feed.Flush()
	d.Refresh = time.Hour
	c := newChanges(d, make([]message.Value, 1))
	changed := ua.NewExtensionObject(&ua.DataChangeNotification{MonitoredItems: []*ua.MonitoredItemNotification{
		{Value: &ua.DataValue{Value: ua.MustVariant(int32(1)), Status: overflowed}},
		{Value: &ua.DataValue{Value: ua.MustVariant(int32(2))}},
	}})
	err := c.take(&ua.NotificationMessage{SequenceNumber: 1, NotificationData: []*ua.ExtensionObject{changed}})
	if err != nil || fmt.Sprint(sent) != "[1 2]" || d.feed.Status().Rejects != 1 {
		t.Errorf("after an overflow: %v, sent %v, %+v", err, sent, d.feed.Status())
	}
	if err := c.take(&ua.NotificationMessage{SequenceNumber: 2}); err != nil {
		t.Errorf("a keep-alive gave %v", err)
	}
	err = c.take(&ua.NotificationMessage{SequenceNumber: 3})
	if !errors.Is(err, errResubscribe) || d.feed.Status().Rejects != 2 {
		t.Errorf("after a gap: %v, %+v", err, d.feed.Status())
	}
}
