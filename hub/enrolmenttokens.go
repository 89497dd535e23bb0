package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tidegate/internal/wire"
)

const (
	enrolmentTokenOf = OfFleet + "enrolment-token." // by its hash
	fleetIDOf        = OfFleet + "id."

	// MaxEnrolments is the most gateways that one token admits. Its entry lists them all, and must fit in a message.
	MaxEnrolments = 10_000
	// MaxEnrolmentLife is the longest that one lasts.
	MaxEnrolmentLife = 366 * 24 * time.Hour
)

// EnrolmentToken describes a token with which gateways may ask to join. The token itself is not kept.
type EnrolmentToken struct {
	Token
	Expires time.Time `json:"expires"`
	Count   int       `json:"count"`
	// Approves admits a gateway at once, if its name has never been used.
	Approves bool   `json:"approves,omitempty"`
	Labels   Labels `json:"labels,omitempty"`
	Revoked  bool   `json:"revoked,omitempty"`
	// UsedBy has the start of each key's hash, so that a gateway that asks again is not counted again.
	UsedBy []string `json:"used_by,omitempty"`
}

// The states of an EnrolmentToken.
const (
	Valid        = "valid"
	tokenRevoked = "revoked"
	tokenExpired = "expired"
	tokenUsedUp  = "used up"
)

// State is Valid, or says why the token admits no more gateways.
func (t EnrolmentToken) State() string {
	switch {
	case t.Revoked:
		return tokenRevoked
	case time.Now().After(t.Expires):
		return tokenExpired
	case len(t.UsedBy) >= t.Count:
		return tokenUsedUp
	default:
		return Valid
	}
}

// EnrolmentTerms are what an operator chooses for an enrolment token.
type EnrolmentTerms struct {
	Life     time.Duration
	Count    int
	Approves bool
	Labels   Labels
}

// IssueEnrolmentToken returns a new token.
func (f *Fleet) IssueEnrolmentToken(ctx context.Context, terms EnrolmentTerms) (token string, _ error) {
	if terms.Count < 1 || terms.Count > MaxEnrolments {
		return "", fmt.Errorf("--count must be how many gateways the token is for, from 1 to %d", MaxEnrolments)
	}
	if terms.Life <= 0 || terms.Life > MaxEnrolmentLife {
		return "", errors.New("--expires must be a time span of at most a year, such as 30d")
	}
	// A gateway keeps one key for each fleet, whichever of its tokens and addresses the config has.
	var fleet string
	err := Update(ctx, f, fleetIDOf, "fleet", func(stored *string) error {
		if *stored == "" {
			*stored = rand.Text()[:10]
		}
		fleet = *stored
		return nil
	})
	if err != nil {
		return "", err
	}
	token = wire.EnrolmentPrefix + fleet + "." + rand.Text()
	now := time.Now().UTC()
	entry := EnrolmentToken{
		Token:    Token{Hash: hash(token), Issued: now},
		Expires:  now.Add(terms.Life),
		Count:    terms.Count,
		Approves: terms.Approves,
		Labels:   terms.Labels,
	}
	return token, create(ctx, f, enrolmentTokenOf.Subject(entry.Hash), entry)
}

// EnrolmentTokens lists them all, oldest first.
func (f *Fleet) EnrolmentTokens(ctx context.Context) ([]EnrolmentToken, error) {
	tokens, err := List[EnrolmentToken](ctx, f, enrolmentTokenOf)
	return slices.SortedFunc(maps.Values(tokens), func(a, b EnrolmentToken) int { return a.Issued.Compare(b.Issued) }), err
}

// RevokeEnrolmentToken lets no more gateways ask with the token. Those that have asked are not affected.
func (f *Fleet) RevokeEnrolmentToken(ctx context.Context, id string) error {
	tokens, err := f.EnrolmentTokens(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tokens, func(t EnrolmentToken) bool { return t.ID() == id || t.Hash == hash(id) })
	if i < 0 {
		return fmt.Errorf("there is no enrolment token %.8q; `enrol tokens` lists them", id)
	}
	return Update(ctx, f, enrolmentTokenOf, tokens[i].Hash, func(t *EnrolmentToken) error {
		t.Revoked = true
		return nil
	})
}

// useEnrolmentToken counts a key against the token, once however often it is called. If the token refuses, the error is a gRPC status.
func (f *Fleet) useEnrolmentToken(ctx context.Context, token, keyHash string) (spent EnrolmentToken, _ error) {
	user := keyHash[:20]
	err := Update(ctx, f, enrolmentTokenOf, hash(token), func(t *EnrolmentToken) error {
		spent = *t
		switch {
		case t.Hash == "":
			return status.Error(codes.Unauthenticated, "its enrolment token was not issued here")
		case !t.Revoked && slices.Contains(t.UsedBy, user):
			return ErrUnchanged
		case t.State() != Valid:
			return status.Errorf(codes.Unauthenticated,
				"its enrolment token, %s, is %s; `tidegate-hub enrol issue` makes another", t.ID(), t.State())
		}
		t.UsedBy = append(t.UsedBy, user)
		return nil
	})
	return spent, UnlessUnchanged(err)
}
