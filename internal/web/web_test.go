package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func ask(g http.Handler, from, host, password string) int {
	r := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	w := httptest.NewRecorder()
	r.Host = host
	r.RemoteAddr = from + ":1"
	if password != "" {
		r.SetBasicAuth("any", password)
	}
	g.ServeHTTP(w, r)
	return w.Code
}

var answerOK = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func TestForeignHostNamesAreRefused(t *testing.T) {
	g := Guard(Access{Hosts: []string{"gw.example"}}, answerOK)
	for host, known := range map[string]bool{
		"127.0.0.1:8080":         true,
		"[::1]:8080":             true,
		"192.0.2.7":              true,
		"localhost:1":            true,
		"GW.example.:443":        true,
		HostName():               true,
		"other.example":          false,
		"localhost.example":      false,
		"127.0.0.1.example:8080": false,
		"x.gw.example":           false,
	} {
		if code := ask(g, "127.0.0.1", host, ""); (code == http.StatusOK) != known {
			t.Errorf("%s: got %d", host, code)
		}
	}
}

func TestWrongPasswordsLockOutOnlyTheirAddressForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := Guard(Access{Password: "right"}, answerOK)
		expect := func(from, password string, want int) {
			t.Helper()
			if code := ask(g, from, "localhost", password); code != want {
				t.Fatalf("%s with %q: got %d, want %d", from, password, code, want)
			}
		}
		for range maxWrong {
			expect("192.0.2.1", "", http.StatusUnauthorized)
			expect("192.0.2.1", "right", http.StatusOK)
			expect("192.0.2.1", "righ", http.StatusUnauthorized)
		}
		expect("192.0.2.1", "right", http.StatusTooManyRequests)
		expect("192.0.2.2", "right", http.StatusOK)
		time.Sleep(wrongPeriod)
		expect("192.0.2.1", "right", http.StatusOK)
	})
}

func answer(h http.Handler, method, path string, headers map[string]string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, "http://localhost"+path, nil)
	r.SetBasicAuth("any", "right")
	for name, value := range headers {
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func TestASignedInViewerOutlastsALockoutOfItsAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := Guard(Access{Password: "right"}, answerOK)
		cookie, _, _ := strings.Cut(answer(g, "GET", "/", nil).Header().Get("Set-Cookie"), ";")
		for range maxWrong {
			ask(g, "192.0.2.1", "localhost", "wrong")
		}
		for want, headers := range map[int]map[string]string{
			http.StatusOK:              {"Cookie": cookie},
			http.StatusTooManyRequests: {"Cookie": cookie + "x"},
			http.StatusUnauthorized:    {"Cookie": cookie, "Authorization": "Basic YTpi"},
		} {
			if got := answer(g, "GET", "/", headers).Code; got != want {
				t.Errorf("%v: got %d, want %d", headers, got, want)
			}
		}
	})
}

func TestAnotherSiteCannotPost(t *testing.T) {
	g := Guard(Access{Password: "right"}, answerOK)
	for _, c := range []struct {
		header, value string
		want          int
	}{
		{"Sec-Fetch-Site", "same-origin", http.StatusOK},
		{"Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"Origin", "http://localhost", http.StatusOK},
		{"Origin", "http://localhost:81", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
	} {
		if got := answer(g, "POST", "/", map[string]string{c.header: c.value}).Code; got != c.want {
			t.Errorf("%s: %s: got %d, want %d", c.header, c.value, got, c.want)
		}
	}
}

func TestFilesAreCompressedAndSentOnlyOnce(t *testing.T) {
	text := strings.Repeat("let x = 1;\n", 10_000)
	files := Files(fstest.MapFS{"own.js": {Data: []byte(text)}})
	packed := answer(files, "GET", "/own.js", map[string]string{"Accept-Encoding": "br, gzip"})
	if packed.Body.Len() > len(text)/10 {
		t.Errorf("%d bytes took %d", len(text), packed.Body.Len())
	}
	reader, err := gzip.NewReader(packed.Body)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(reader); err != nil || string(got) != text {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	if plain := answer(files, "GET", "/own.js", map[string]string{"Accept-Encoding": "gzip;q=0"}); plain.Body.String() != text {
		t.Error("a client that refuses gzip did not get the plain text")
	}
	again := answer(files, "GET", "/own.js", map[string]string{"If-None-Match": packed.Header().Get("ETag")})
	if again.Code != http.StatusNotModified {
		t.Errorf("a file that the browser has: got %d", again.Code)
	}
	if kit := answer(files, "GET", "/kit/dom.js", nil); kit.Code != http.StatusOK {
		t.Errorf("the kit: got %d", kit.Code)
	}
}
