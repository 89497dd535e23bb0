package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

const (
	tokenPrefix = "tg1"
	maxTokens   = 16
)

// Token describes a token that has been issued. The token itself is not kept.
type Token struct {
	Hash   string    `json:"sha256"`
	Issued time.Time `json:"issued"`
}

// ID tells a gateway's tokens apart.
func (t Token) ID() string { return fmt.Sprintf("%.8s", t.Hash) }

// credentials are what a gateway may connect with.
type credentials struct {
	Tokens []Token `json:"tokens,omitempty"`
	// Revoked rules out the client certificates that were valid from before it.
	Revoked time.Time `json:"revoked,omitzero"`
}

func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Issue returns a new token for the gateway. Its earlier tokens stay valid.
func (f *Fleet) Issue(ctx context.Context, gateway string) (token string, _ error) {
	if err := checkName(gateway); err != nil {
		return "", err
	}
	token = tokenPrefix + "." + base64.RawURLEncoding.EncodeToString([]byte(gateway)) + "." + rand.Text()
	return token, update(ctx, f, credentialsOf+escape(gateway), func(c *credentials) error {
		if len(c.Tokens) >= maxTokens {
			return fmt.Errorf("%q has %d tokens already; revoke one first", gateway, maxTokens)
		}
		c.Tokens = append(c.Tokens, Token{hash(token), time.Now().UTC()})
		return nil
	})
}

// Tokens lists the gateway's valid tokens, oldest first.
func (f *Fleet) Tokens(ctx context.Context, gateway string) ([]Token, error) {
	if err := checkName(gateway); err != nil {
		return nil, err
	}
	c, _, err := read[credentials](ctx, f, credentialsOf+escape(gateway))
	return c.Tokens, err
}

// Revoke withdraws one token, and ends the stream that uses it.
func (f *Fleet) Revoke(ctx context.Context, gateway, id string) error {
	if err := checkName(gateway); err != nil {
		return err
	}
	return update(ctx, f, credentialsOf+escape(gateway), func(c *credentials) error {
		i := slices.IndexFunc(c.Tokens, func(t Token) bool { return t.ID() == id })
		if i < 0 {
			return fmt.Errorf("%q has no token %.20q; `token list` shows those that it has", gateway, id)
		}
		c.Tokens = slices.Delete(c.Tokens, i, i+1)
		return nil
	})
}

// RevokeAll withdraws the gateway's tokens and present client certificates, and
// ends its stream. known is false if it had neither been given a token nor connected.
func (f *Fleet) RevokeAll(ctx context.Context, gateway string) (tokens int, known bool, _ error) {
	if err := checkName(gateway); err != nil {
		return 0, false, err
	}
	err := update(ctx, f, credentialsOf+escape(gateway), func(c *credentials) error {
		tokens = len(c.Tokens)
		*c = credentials{Revoked: time.Now().UTC()}
		return nil
	})
	if err != nil || tokens > 0 {
		return tokens, true, err
	}
	_, revision, err := read[presence](ctx, f, presenceOf+escape(gateway))
	return 0, revision > 0, err
}

// identity is who a stream says that it is, and its proof.
type identity struct {
	gateway     string
	tokenHash   string
	certificate *x509.Certificate // verified by TLS
}

// identify reads the stream's token and client certificate. If it has both, both must hold.
func identify(ctx context.Context) (id identity, _ error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := connectionOf(p).AuthInfo.(grpccredentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			id.certificate = info.State.VerifiedChains[0][0]
			id.gateway = id.certificate.Subject.CommonName
		}
	}
	header := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(header) == 0 {
		if id.certificate == nil {
			return id, errors.New("it sent neither a token nor a client certificate that this hub trusts; " +
				"`tidegate-hub token issue` makes a token")
		}
		return id, checkName(id.gateway)
	}
	token := strings.TrimPrefix(header[0], "Bearer ")
	encoded, _, whole := strings.Cut(strings.TrimPrefix(token, tokenPrefix+"."), ".")
	name, err := base64.RawURLEncoding.DecodeString(encoded)
	if !whole || err != nil || checkName(string(name)) != nil {
		return id, errors.New("the token is not one that `tidegate-hub token issue` printed")
	}
	if id.certificate != nil && id.gateway != string(name) {
		return id, fmt.Errorf("the token is for %q, but the certificate is for %.60q", name, id.gateway)
	}
	id.gateway = string(name)
	id.tokenHash = hash(token)
	return id, nil
}

// admit says why the credentials do not let id in.
func (c credentials) admit(id identity) error {
	if id.tokenHash != "" && !slices.ContainsFunc(c.Tokens, func(t Token) bool { return t.Hash == id.tokenHash }) {
		return errors.New("the token has been revoked, or was not issued here")
	}
	if id.certificate != nil && id.certificate.NotBefore.Before(c.Revoked) {
		return fmt.Errorf("the certificate has been revoked; a new one must be valid from after %s",
			c.Revoked.Format(time.RFC3339))
	}
	if id.certificate != nil && time.Now().After(id.certificate.NotAfter) {
		return errors.New("the certificate has expired")
	}
	return nil
}
