package hub

import (
	"cmp"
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

	"tidegate/internal/wire"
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

// TokenID is the ID of a token itself.
func TokenID(token string) string { return Token{Hash: hash(token)}.ID() }

// isToken recognises a token that an operator has pasted where a name or an id belongs.
func isToken(text string) bool {
	return strings.HasPrefix(text, tokenPrefix+".") || strings.HasPrefix(text, wire.EnrolmentPrefix)
}

var errTokenAsName = errors.New("that is a token, and not a gateway's name; " +
	"revoke one with `token revoke GATEWAY ID`, or an enrolment token with `enrol revoke TOKEN`")

// credentials are what a gateway may connect with.
type credentials struct {
	Tokens []Token `json:"tokens,omitempty"`
	// Revoked rules out the client certificates that were valid from before it.
	Revoked time.Time `json:"revoked,omitzero"`

	// Former are the gateway's earlier names, each with the Revoked of the certificates for that name.
	Former map[string]time.Time `json:"former,omitempty"`
	// RenamedTo is the gateway that a certificate for this name belongs to, if that is another.
	RenamedTo string `json:"renamed_to,omitempty"`
	// While a rename is under way, the old name has the new in Leaving, and the new has the old in Arriving.
	Leaving  string `json:"leaving,omitempty"`
	Arriving string `json:"arriving,omitempty"`
	// RenameID goes with Leaving, so that the rename is noted once, whoever finishes it.
	RenameID string `json:"rename_id,omitempty"`
}

func (c credentials) holds(hash string) bool {
	return slices.ContainsFunc(c.Tokens, func(t Token) bool { return t.Hash == hash })
}

func (c *credentials) add(gateway, hash string) error {
	if len(c.Tokens) >= maxTokens {
		return fmt.Errorf("%q has %d tokens already; revoke one first", gateway, maxTokens)
	}
	c.Tokens = append(c.Tokens, Token{hash, time.Now().UTC()})
	return nil
}

func (c *credentials) revokeAll() {
	c.Tokens = nil
	c.Revoked = time.Now().UTC()
	for name := range c.Former {
		c.Former[name] = c.Revoked
	}
}

// checkNotRenaming fails while the gateway is being renamed.
func (c credentials) checkNotRenaming(gateway string) error {
	from := cmp.Or(c.Arriving, gateway)
	to := cmp.Or(c.Leaving, gateway)
	if from != to {
		return fmt.Errorf("%w, of %q to %q; run it again first", errRenaming, from, to)
	}
	return nil
}

func (f *Fleet) credentials(ctx context.Context, gateway string) (credentials, error) {
	c, _, err := Read[credentials](ctx, f, credentialsOf, gateway)
	return c, err
}

// changeCredentials is Update, except while the gateway is being renamed, when the change could be lost.
func (f *Fleet) changeCredentials(ctx context.Context, gateway string, change func(*credentials) error) error {
	return Update(ctx, f, credentialsOf, gateway, func(c *credentials) error {
		if err := c.checkNotRenaming(gateway); err != nil {
			return err
		}
		return change(c)
	})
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
	return token, f.changeCredentials(ctx, gateway, func(c *credentials) error { return c.add(gateway, hash(token)) })
}

// Tokens lists the gateway's valid tokens, oldest first.
func (f *Fleet) Tokens(ctx context.Context, gateway string) ([]Token, error) {
	if err := checkName(gateway); err != nil {
		return nil, err
	}
	c, err := f.credentials(ctx, gateway)
	return c.Tokens, err
}

// Revoke withdraws one token, and ends the stream that uses it.
func (f *Fleet) Revoke(ctx context.Context, gateway, id string) error {
	if err := checkName(gateway); err != nil {
		return err
	}
	return f.changeCredentials(ctx, gateway, func(c *credentials) error {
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
	if isToken(gateway) {
		return 0, false, errTokenAsName
	}
	if err := checkName(gateway); err != nil {
		return 0, false, err
	}
	err := f.changeCredentials(ctx, gateway, func(c *credentials) error {
		if c.RenamedTo != "" && len(c.Tokens) == 0 && len(c.Former) == 0 {
			return fmt.Errorf("%q has been renamed to %q", gateway, c.RenamedTo)
		}
		tokens = len(c.Tokens)
		c.revokeAll()
		return nil
	})
	if err != nil || tokens > 0 {
		return tokens, true, err
	}
	_, revision, err := Read[presence](ctx, f, presenceOf, gateway)
	return 0, revision > 0, err
}

func (c credentials) checkCertificate(certificate *x509.Certificate) error {
	revoked, renamed := c.Former[certificate.Subject.CommonName]
	if !renamed {
		revoked = c.Revoked
	}
	if certificate.NotBefore.Before(revoked) {
		return fmt.Errorf("the certificate has been revoked; a new one must be valid from after %s", revoked.Format(time.RFC3339))
	}
	if time.Now().After(certificate.NotAfter) {
		return errors.New("the certificate has expired")
	}
	return nil
}
