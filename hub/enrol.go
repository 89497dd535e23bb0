package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"tidegate/internal/wire"
)

const (
	keyOf = OfFleet + "key." // by its hash
	// maxCopies is how many copies of an enrolled gateway's card may ask to join with no valid enrolment token.
	maxCopies = 16
)

// key is the entry of a key that a gateway has made, or of a token whose gateway has been renamed.
// It only says where to look: the gateway's credentials decide whether the key is valid.
type key struct {
	Gateway string   `json:"gateway,omitempty"` // empty until it is approved
	Request *Request `json:"request,omitempty"`
	// Automatic says that the hub has yet to try approving it, which it does only once.
	Automatic bool `json:"automatic,omitempty"`
	// Copies are the requests that this key has vouched for, in place of a token.
	Copies []string `json:"copies,omitempty"`
}

// Request is a gateway's asking to join the fleet.
type Request struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"` // that it asks for
	Asked   time.Time `json:"asked"`
	Address string    `json:"address"`
	Token   string    `json:"token,omitempty"` // the enrolment token's id
	Labels  Labels    `json:"labels,omitempty"`
	// CopyOf is the gateway that its card has been before.
	CopyOf   string `json:"copy_of,omitempty"`
	Rejected bool   `json:"rejected,omitempty"`
}

func requestID(keyHash string) string { return keyHash[:10] }

// enrol returns the name of the gateway that has made id's key. It takes a new key as far towards approval as it may.
// Each step can be taken twice, so the gateway's next try finishes what a killed hub has begun.
func (h *Hub) enrol(ctx context.Context, id identity) (gateway string, _ error) {
	k, _, err := Read[key](ctx, h.fleet, keyOf, id.tokenHash)
	if err == nil && k.Request == nil {
		k, err = h.takeRequest(ctx, id)
	}
	if err == nil && k.Automatic {
		k, err = h.approveByToken(ctx, id.tokenHash, k)
	}
	switch {
	case err != nil:
		return "", err
	case k.Gateway != "":
		return k.Gateway, nil
	case k.Request.Rejected:
		return "", status.Errorf(codes.PermissionDenied, "the hub's operator has rejected its request %s", k.Request.ID)
	default:
		return "", status.Errorf(codes.FailedPrecondition, "it is request %s at the hub", k.Request.ID)
	}
}

// takeRequest stores the request of a key that is new, if its enrolment token or an earlier key of its card allows.
func (h *Hub) takeRequest(ctx context.Context, id identity) (key, error) {
	f := h.fleet
	from, _ := peer.FromContext(ctx)
	request := &Request{ID: requestID(id.tokenHash), Name: id.ownName, Asked: time.Now().UTC(), Address: from.Addr.String()}
	k := key{Request: request}
	originalHash, original, err := f.findOriginal(ctx)
	if err != nil {
		return k, err
	}
	request.CopyOf = original.Gateway
	if original.Gateway == request.Name && original.Request.Name != request.Name {
		// The gateway's own config has been given the name that the hub renamed it to.
		k.Gateway = original.Gateway
		err = f.addKey(ctx, k.Gateway, id.tokenHash, func(*credentials) error { return nil })
	} else {
		err = h.checkRightToAsk(ctx, &k, id.tokenHash, originalHash)
	}
	if err != nil {
		return k, err
	}
	if err := create(ctx, f, keyOf.Subject(id.tokenHash), k); err != nil {
		return k, err
	}
	h.log.Info("a gateway asks to enrol", "name", request.Name, "request", request.ID, "address", request.Address)
	return k, nil
}

// findOriginal returns the latest earlier key of the caller's card that is still valid, if any, and its hash.
func (f *Fleet) findOriginal(ctx context.Context) (string, key, error) {
	earlier := metadata.ValueFromIncomingContext(ctx, wire.EarlierKeyHeader)
	for _, secret := range earlier[:min(len(earlier), wire.MaxEarlierKeys)] {
		k, _, err := Read[key](ctx, f, keyOf, hash(secret))
		if err != nil {
			return "", key{}, err
		}
		if k.Gateway == "" || k.Request == nil {
			continue
		}
		c, err := f.credentials(ctx, k.Gateway)
		if err != nil || c.holds(hash(secret)) {
			return hash(secret), k, err
		}
	}
	return "", key{}, nil
}

// checkRightToAsk counts a request against its token, and gives it the token's terms. Failing that, the card of an enrolled
// gateway may still ask, since it may have been moved to a spare board long after the token expired.
func (h *Hub) checkRightToAsk(ctx context.Context, k *key, keyHash, originalHash string) error {
	if err := h.enrolling.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.enrolling.Release(1)
	token, refusal := h.fleet.useEnrolmentToken(ctx, header(ctx, wire.EnrolmentHeader), keyHash)
	if refusal == nil {
		k.Request.Token = token.ID()
		k.Request.Labels = token.Labels
		k.Automatic = token.Approves
		return nil
	}
	if status.Code(refusal) != codes.Unauthenticated || originalHash == "" {
		return refusal
	}
	return UnlessUnchanged(Update(ctx, h.fleet, keyOf, originalHash, func(original *key) error {
		if slices.Contains(original.Copies, keyHash) {
			return ErrUnchanged
		}
		if len(original.Copies) >= maxCopies {
			return refusal
		}
		original.Copies = append(original.Copies, keyHash)
		return nil
	}))
}

var (
	errNameUsed      = errors.New("the name has been used")
	errNameMayBeUsed = errors.New("this hub has --client-ca, so the name may be that of a certificate")
)

// approveByToken admits the gateway if no other can ever have had its name, and otherwise leaves it waiting.
func (h *Hub) approveByToken(ctx context.Context, keyHash string, k key) (key, error) {
	f := h.fleet
	name := k.Request.Name
	err := f.addKey(ctx, name, keyHash, func(*credentials) error {
		if h.TakesCertificates {
			return errNameMayBeUsed
		}
		for _, filter := range []string{Kind(credentialsOf).Subject(name), Kind(presenceOf).Subject(name), ofGateway(name)} {
			used, err := f.has(ctx, filter)
			if err != nil {
				return err
			}
			if used {
				return errNameUsed
			}
		}
		return nil
	})
	if errors.Is(err, errNameUsed) || errors.Is(err, errNameMayBeUsed) || errors.Is(err, errRenaming) {
		h.log.Info("a gateway waits for approval in spite of its token", "name", name, "request", k.Request.ID, "reason", err)
		return k, Update(ctx, f, keyOf, keyHash, func(k *key) error {
			k.Automatic = false
			return nil
		})
	}
	if err != nil {
		return k, err
	}
	action := Action{
		Operator: "enrolment token " + k.Request.Token,
		Command:  "enrol approve",
		Target:   k.Request.ID,
		Detail:   fmt.Sprintf("as %q, from %s", name, k.Request.Address),
	}
	err = f.audited(ctx, action, func(ctx context.Context) error { return f.finishApproval(ctx, keyHash, k, name) })
	k.Gateway = name
	return k, err
}

// addKey puts a key among a gateway's credentials, unless it is there. Before that, prepare may refuse or change them.
func (f *Fleet) addKey(ctx context.Context, gateway, keyHash string, prepare func(*credentials) error) error {
	return UnlessUnchanged(f.changeCredentials(ctx, gateway, func(c *credentials) error {
		if c.holds(keyHash) {
			return ErrUnchanged
		}
		if err := prepare(c); err != nil {
			return err
		}
		return c.add(gateway, keyHash)
	}))
}

// finishApproval lets the key connect as the gateway whose credentials hold it.
func (f *Fleet) finishApproval(ctx context.Context, keyHash string, k key, name string) error {
	// Its buffer may hold records that were stored under the name that its card had before.
	for _, earlier := range []string{k.Request.CopyOf, k.Gateway} {
		if earlier != "" && earlier != name {
			if err := f.copyPositions(ctx, earlier, name); err != nil {
				return err
			}
		}
	}
	if len(k.Request.Labels) > 0 {
		if err := create(ctx, f, labelsOf.Subject(name), k.Request.Labels); err != nil {
			return err
		}
	}
	return Update(ctx, f, keyOf, keyHash, func(k *key) error {
		k.Gateway = name
		k.Automatic = false
		k.Request.Rejected = false
		return nil
	})
}
