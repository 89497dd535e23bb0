package hub

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"tidegate/internal/wire"
)

// identity is who a stream says that it is, and its proof.
type identity struct {
	gateway     string // the name in the hub's list
	ownName     string // the name in its token or certificate, or the one that it enrols under
	tokenHash   string // or that of its own key
	enrolled    bool
	certificate *x509.Certificate // verified by TLS
}

// identify reads the stream's token and client certificate. If it has both, both must hold.
func identify(ctx context.Context) (id identity, _ error) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := connectionOf(p).AuthInfo.(grpccredentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			id.certificate = info.State.VerifiedChains[0][0]
			id.ownName = id.certificate.Subject.CommonName
		}
	}
	token := strings.TrimPrefix(header(ctx, "authorization"), "Bearer ")
	switch {
	case token == "" && id.certificate == nil:
		return id, errors.New("it sent neither a token nor a client certificate that this hub trusts; " +
			"`tidegate-hub token issue` makes a token")
	case token == "":
		return id, checkName(id.ownName)
	case strings.HasPrefix(token, wire.EnrolmentPrefix):
		return id, errors.New("its token is for enrolment, which its software is too old to do; update it, " +
			"or give it a token from `tidegate-hub token issue`")
	case strings.HasPrefix(token, wire.KeyPrefix) && id.certificate != nil:
		return id, errors.New("it has both an enrolment token and a client certificate; give it only one")
	case strings.HasPrefix(token, wire.KeyPrefix) && len(token) >= len(wire.KeyPrefix)+wire.SecretLength:
		id.enrolled = true
		id.tokenHash = hash(token)
		id.ownName = header(ctx, wire.NameHeader)
		return id, checkName(id.ownName)
	}
	encoded, _, whole := strings.Cut(strings.TrimPrefix(token, tokenPrefix+"."), ".")
	name, err := base64.RawURLEncoding.DecodeString(encoded)
	if !whole || err != nil || checkName(string(name)) != nil {
		return id, errors.New("the token is not one that `tidegate-hub token issue` printed")
	}
	id.ownName = string(name)
	id.tokenHash = hash(token)
	return id, nil
}

// header is the first value of that metadata, if any.
func header(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// authenticate finds which gateway a call comes from, and checks its proof. Its error is a gRPC status.
// It also returns the names that the gateway may call itself.
func (h *Hub) authenticate(ctx context.Context, id identity) (_ identity, names []string, _ error) {
	c, err := h.resolve(ctx, &id)
	if err == nil && c.Leaving != "" {
		// The operator's command may have been cut short.
		err = h.fleet.finishRename(ctx, id.gateway)
		if err == nil {
			c, err = h.resolve(ctx, &id)
		}
	}
	if _, isStatus := status.FromError(err); !isStatus {
		err = unavailable(err)
	}
	if err != nil {
		return id, nil, err
	}
	names = []string{id.gateway, id.ownName}
	for former := range c.Former {
		names = append(names, former)
	}
	if id.certificate != nil && !slices.Contains(names, id.certificate.Subject.CommonName) {
		return id, nil, status.Errorf(codes.Unauthenticated, "the token is for %q, but the certificate is for %.60q",
			id.gateway, id.certificate.Subject.CommonName)
	}
	return id, names, c.admit(id)
}

// resolve sets id.gateway, and returns that gateway's credentials.
func (h *Hub) resolve(ctx context.Context, id *identity) (c credentials, err error) {
	if id.enrolled {
		id.gateway, err = h.enrol(ctx, *id)
		if err != nil {
			return c, err
		}
		return h.fleet.credentials(ctx, id.gateway)
	}
	id.gateway = id.ownName
	c, err = h.fleet.credentials(ctx, id.gateway)
	if err != nil || c.holds(id.tokenHash) {
		return c, err
	}
	renamedTo := c.RenamedTo
	if id.tokenHash != "" {
		k, _, err := Read[key](ctx, h.fleet, keyOf, id.tokenHash)
		if err != nil {
			return c, err
		}
		renamedTo = k.Gateway
	}
	if renamedTo == "" {
		return c, nil
	}
	id.gateway = renamedTo
	return h.fleet.credentials(ctx, id.gateway)
}

// admit returns a gRPC status that says why the credentials do not let id in.
func (c credentials) admit(id identity) error {
	if c.Leaving != "" {
		return status.Errorf(codes.Unavailable, "the gateway is being renamed to %q", c.Leaving)
	}
	if id.tokenHash == "" && c.RenamedTo != "" && id.ownName == id.gateway {
		return status.Errorf(codes.Unavailable, "the gateway has been renamed to %q", c.RenamedTo)
	}
	if err := c.check(id); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	return nil
}

func (c credentials) check(id identity) error {
	if id.enrolled && !c.holds(id.tokenHash) {
		return fmt.Errorf("its key has been revoked; `tidegate-hub enrol approve %s` admits it again", requestID(id.tokenHash))
	}
	if id.tokenHash != "" && !c.holds(id.tokenHash) {
		return errors.New("the token has been revoked, or was not issued here")
	}
	if id.certificate != nil {
		return c.checkCertificate(id.certificate)
	}
	return nil
}
