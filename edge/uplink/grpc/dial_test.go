package grpc

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"tidegate/edge/uplink"
	"tidegate/internal/link"
)

func TestPlainGRPCToAServerWithTLSAdvisesGRPCS(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	var url link.URL
	if err := url.UnmarshalText([]byte("grpc://" + server.Listener.Addr().String())); err != nil {
		t.Fatal(err)
	}
	env := uplink.Env{Log: slog.New(slog.DiscardHandler), Meter: &link.Meter{}}
	_, err := (&transport{spec: &spec{}, env: env}).Dial(t.Context(), url)
	if err == nil || !strings.Contains(err.Error(), "use grpcs://") {
		t.Errorf("got %v, want the advice to use grpcs://", err)
	}
}
