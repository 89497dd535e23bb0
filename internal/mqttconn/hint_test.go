package mqttconn

import (
	"io"
	"net"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// answerOnce listens on loopback, and gives each client the answer to its first bytes. With none, it resets the connection.
func answerOnce(t *testing.T, answer []byte) (address string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			_, _ = conn.Read(make([]byte, 4096))
			if answer == nil {
				_ = conn.SetLinger(0)
			} else {
				_, _ = conn.Write(answer)
				_, _ = io.Copy(io.Discard, conn)
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestHintsNameTheLikelySlip(t *testing.T) {
	notAuthorized := []byte{0x20, 3, 0, 0x87, 0}
	for _, c := range []struct {
		scheme string
		answer []byte
		want   string
	}{
		{"mqtts", nil, "Check that the server speaks TLS on that port."},
		{"mqtt", nil, "Check the login, and whether the port needs TLS, as mqtts:// has."},
		{"mqtt", notAuthorized, "Check the login and the client id."},
	} {
		var url link.URL
		if err := url.UnmarshalText([]byte(c.scheme + "://" + answerOnce(t, c.answer))); err != nil {
			t.Fatal(err)
		}
		_, err := Dial(t.Context(), url, new(Settings).Options(conf.Parse("t.yaml", nil).Root(), "gateway"))
		if _, got := hint.ForUplink(err); got != c.want {
			t.Errorf("%v: got %q, want %q", err, got, c.want)
		}
	}
}
