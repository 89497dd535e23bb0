package link

import (
	"io"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAnswerIsOverdueOnlyWhenNothingAccountsForTheWait(t *testing.T) {
	const patience = 30 * time.Second
	for name, test := range map[string]struct {
		bytes  int
		kernel func(second uint64) traffic
		want   time.Duration
	}{
		"a small message to a hung server": {100, func(uint64) traffic { return traffic{} }, 30 * time.Second},
		"a hung server whose kernel takes more": {100, func(s uint64) traffic {
			return traffic{acknowledged: 5000 * s, queued: 100}
		}, 30 * time.Second},
		"a large message held by a modem": {400_000, func(uint64) traffic { return traffic{} }, 430 * time.Second},
		"a large message on a dead link": {400_000, func(uint64) traffic {
			return traffic{queued: 400_000, resent: 5}
		}, 30 * time.Second},
		"an upload that crawls for 1000 s": {400_000, func(s uint64) traffic {
			return traffic{acknowledged: 512 * min(s, 1000), queued: 100_000}
		}, 1030 * time.Second},
		"a download of 100 s": {100, func(s uint64) traffic { return traffic{received: 8000 * min(s, 100)} }, 130 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			p := NewProgress(nil)
			p.read = func() traffic { return test.kernel(uint64(time.Since(began).Seconds())) }
			p.Sending(test.bytes, began)
			for !p.Overdue(began, patience) {
				time.Sleep(time.Second)
			}
			if got := time.Since(began); got != test.want {
				t.Errorf("%s: gave up after %v, want %v", name, got, test.want)
			}
		})
	}
}

func TestAFastLinkGetsNoExtraTimeForItsBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewProgress(nil)
		first := time.Now()
		p.Sending(120_000, first)
		time.Sleep(50 * time.Millisecond)
		p.Answered(first)
		second := time.Now()
		p.Sending(120_000, second)
		time.Sleep(31 * time.Second)
		if !p.Overdue(second, 30*time.Second) {
			t.Error("a hung server goes unnoticed")
		}
	})
}

func TestTheKernelShowsWhatHasBeenReceived(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("an emulator may not pass TCP_INFO on")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := new(Meter).Dial(t.Context(), listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	p := NewProgress(client)
	if !p.Moved().IsZero() {
		t.Error("an idle connection has moved")
	}
	data := make([]byte, 2*stepBytes)
	_, _ = server.Write(data)
	if _, err := io.ReadFull(client, data); err != nil || p.Moved().IsZero() {
		t.Errorf("no movement after %d bytes: %v", len(data), err)
	}
}
