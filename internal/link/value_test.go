package link

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// askForValue returns the body, or the error as text.
func askForValue(client *HTTP, request *http.Request) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	answer, err := client.DoForValue(ctx, request)
	if err != nil {
		return err.Error()
	}
	return string(answer.Body)
}

func TestAValueThatIsLongerThanItSaysIsRefused(t *testing.T) {
	bothSchemes(t, func(t *testing.T, scheme string) {
		s := newScriptedServer(t, scheme, func(p peer) {
			answers := []string{okAnswer("21"), okAnswer("21") + ".5", okAnswer("22")}
			p.reply(answers[p.number-1])
		})
		client := NewHTTP(HTTPOptions{TLS: s.poller.tls})
		request, _ := NewRequest(http.MethodGet, s.poller.server.String(), nil)
		for _, want := range []string{"21", errGoesOn.Error(), "22"} {
			if got := askForValue(client, request); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestValuesThatShowTheirEndShareAConnection(t *testing.T) {
	s := newScriptedServer(t, "http", func(p peer) {
		for p.reply(okAnswer(fmt.Sprintf("[%d]", p.number))) {
			continue
		}
	})
	client := NewHTTP(HTTPOptions{})
	defer client.Close()
	request, _ := NewRequest(http.MethodGet, s.poller.server.String(), nil)
	for _, want := range []string{"[1]", "[2]", "[2]", "[2]"} {
		if got := askForValue(client, request); got != want {
			t.Errorf("the answer came on connection %s, want %s", got, want)
		}
	}
}

func TestARequestForAValueIsTheSameOnEitherKindOfConnection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Tariff", "night")
		_, _ = fmt.Fprintln(w, r.Method, r.RequestURI, user, password, r.Header.Get("X-Key"), string(body))
	}))
	defer server.Close()
	client := NewHTTP(HTTPOptions{})
	defer client.Close()
	request, _ := NewRequest(http.MethodPut, strings.Replace(server.URL, "//", "//site:hush@", 1)+"/a%2Fb?c=d", []byte("on"))
	request.Header.Set("X-Key", "k")
	for range 2 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		answer, err := client.DoForValue(ctx, request)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		if string(answer.Body) != "PUT /a%2Fb?c=d site hush k on\n" || answer.Header.Get("X-Tariff") != "night" {
			t.Errorf("got %q with the headers %v", answer.Body, answer.Header)
		}
	}
}
