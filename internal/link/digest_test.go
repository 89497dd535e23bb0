package link

import (
	"net/http"
	"strings"
	"testing"
)

// The challenges and responses are those of RFC 7616, section 3.9.1.
func TestDigestGivesTheResponsesOfTheRFC(t *testing.T) {
	challenge := func(algorithm string) string {
		return `Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=` + algorithm +
			`, nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"`
	}
	const sha = "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"
	for offer, want := range map[string]string{
		challenge("MD5"): "8ca523f5e9506fed4657c9700eebdbec",
		`Basic realm="a, Digest b", ` + challenge("SHA-256"): sha,
		challenge("MD5") + ", " + challenge("SHA-256"):       sha,
	} {
		d, err := NewDigest(http.Header{"Www-Authenticate": {offer}})
		if err != nil {
			t.Fatal(err)
		}
		d.cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
		if got := d.Authorization("Mufasa", "Circle of Life", "GET", "/dir/index.html"); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", offer, got)
		}
		if got := d.Authorization("u", "p", "GET", "/"); !strings.Contains(got, "nc=00000002") {
			t.Errorf("the second use gave %s", got)
		}
	}
}

func FuzzDigest(f *testing.F) {
	f.Add(`Digest realm="a\"b", nonce=x, qop="auth", Basic ==`)
	f.Fuzz(func(t *testing.T, offer string) {
		d, _ := NewDigest(http.Header{"Www-Authenticate": {offer}})
		if d != nil && strings.HasSuffix(d.Authorization("u", "p", "GET", "/"), `response=""`) {
			t.Error("a challenge was taken that cannot be answered")
		}
	})
}
