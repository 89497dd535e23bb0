package link

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/secret"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func get(t *testing.T, client *HTTP, target string) (*Answer, error) {
	t.Helper()
	request, err := NewRequest(http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(t.Context(), request)
}

func TestARequestCanBeSentTwiceAndIsMetered(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		received, _ := io.ReadAll(r.Body)
		_, _ = w.Write(received)
	})
	var meter Meter
	client := NewHTTP(HTTPOptions{Meter: &meter})
	body := strings.Repeat("x", 1000)
	request, err := NewRequest(http.MethodPost, address, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		answer, err := client.Do(t.Context(), request)
		if err != nil || string(answer.Body) != body {
			t.Fatalf("got %v, %v", answer, err)
		}
	}
	if received := meter.Received.Load(); received < 2000 || received > 2500 {
		t.Errorf("counted %d bytes for two answers of 1000 and their headers", received)
	}
}

func TestAnAnswerIsBoundedAfterDecompression(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		_, _ = packed.Write(make([]byte, 1000))
		_ = packed.Close()
	})
	if _, err := get(t, NewHTTP(HTTPOptions{MaxAnswer: 1000}), address); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := get(t, NewHTTP(HTTPOptions{MaxAnswer: 999}), address); err == nil {
		t.Error("an answer over the limit was taken")
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	})
	answer, err := get(t, NewHTTP(HTTPOptions{}), address)
	if err == nil || answer.Code != http.StatusFound || answer.TryLater() {
		t.Errorf("got %v, %v", answer, err)
	}
}

func TestErrorsHoldNoURLAndNoSecret(t *testing.T) {
	secret.Add("known-password", "***")
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "known-password\r\n\r\n")
		_ = conn.Close()
	})
	for _, target := range []string{address + "/?key=unknown-token", address + "/%zz?key=unknown-token"} {
		_, err := get(t, NewHTTP(HTTPOptions{}), target)
		if err == nil || strings.Contains(err.Error(), "known-") {
			t.Errorf("%s: got %v", target, err)
		}
	}
}

func TestTheContextEndsABodyThatStalls(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		cancel()
		<-r.Context().Done()
	})
	request, _ := NewRequest(http.MethodGet, address, nil)
	if _, err := NewHTTP(HTTPOptions{}).Do(ctx, request); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyATrustedServerIsReached(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	_, err := get(t, NewHTTP(HTTPOptions{}), server.URL)
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
		t.Errorf("with the system's certificates: got %v", err)
	}
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if _, err := get(t, NewHTTP(HTTPOptions{TLS: TLS{CA: ca}.Config(conf.Node{})}), server.URL); err != nil {
		t.Errorf("with the server's certificate: %v", err)
	}
}
