package link

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestALaterConnectionResumesItsSessionAndIsBilledWithItsHeaders(t *testing.T) {
	if testing.Short() {
		t.Skip("the short tests also run under qemu-user, which does not pass on the kernel's count of packets")
	}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	config, _ := Trusting(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	var address URL
	if err := address.UnmarshalText([]byte(server.URL)); err != nil {
		t.Fatal(err)
	}
	for _, wantResumed := range []bool{false, true} {
		meter := &Meter{Bill: &Bill{}}
		conn, err := meter.DialURL(t.Context(), address, config)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
		_, _ = io.ReadAll(conn)
		_ = conn.Close()
		if resumed := conn.(*tls.Conn).ConnectionState().DidResume; resumed != wantResumed {
			t.Errorf("resumed is %t, want %t", resumed, wantResumed)
		}
		// Opening, the handshake, the request and the answer take at least eight packets.
		headers := meter.Bill.Bytes() - meter.Sent.Load() - meter.Received.Load()
		if headers < 8*headerV4 {
			t.Errorf("%d bytes of headers", headers)
		}
	}
}
