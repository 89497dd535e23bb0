//go:build !slim

package opcua

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const (
	// sessionTimeout is short because a PLC has few sessions, and keeps a lost one for this long.
	sessionTimeout = 30 * time.Second
	// watchPeriod is how often a session proves that the server is alive.
	watchPeriod = 3 * time.Second
	// maxBatch is the most operations in a request, whatever the server allows.
	maxBatch = 1000
)

// session is a login on a channel, with what the server said of itself at its start.
type session struct {
	*channel
	server              *server
	namespaces          []string
	maxRead, maxMonitor int // operations in a request
	publisher           publisher
}

// findEndpoint asks, without logging in, how the server can be reached.
func findEndpoint(ctx context.Context, a *access, trace io.Writer) (*ua.EndpointDescription, error) {
	c, err := openChannel(ctx, a, nil, nil, trace)
	if err != nil {
		return nil, err
	}
	defer c.close()
	response, err := call[*ua.GetEndpointsResponse](ctx, c, &ua.GetEndpointsRequest{EndpointURL: a.URL.String()})
	if err != nil {
		return nil, err
	}
	return a.chooseEndpoint(response.Endpoints)
}

// terms are what the config and the server agree on.
type terms struct {
	endpoint *ua.EndpointDescription
	login    *ua.UserTokenPolicy
	own      *identity // nil without security
}

// agree returns terms only for a server that the config trusts.
func agree(ctx context.Context, a *access, home string, trace io.Writer) (t terms, err error) {
	t.own, err = a.ownIdentity(home)
	if err != nil {
		return t, err
	}
	t.endpoint, err = findEndpoint(ctx, a, trace)
	if err != nil {
		return t, err
	}
	var encrypts bool
	t.login, encrypts, err = a.chooseLogin(t.endpoint)
	if a.Security != unsecured || encrypts && !a.ClearPassword {
		if err := a.checkServer(t.endpoint, t.own); err != nil {
			return t, err
		}
	}
	return t, err
}

func (s *server) connect(ctx context.Context) (*session, error) {
	t, err := agree(ctx, s.access, s.home, s.trace)
	if err != nil {
		return nil, err
	}
	secured := t.endpoint
	if t.own == nil {
		secured = nil
	}
	c, err := openChannel(ctx, s.access, secured, t.own, s.trace)
	if err != nil {
		return nil, t.adviseTrust(err)
	}
	opened := &session{channel: c, server: s}
	lasts, err := opened.create(ctx, t)
	if err == nil {
		err = opened.learn(ctx)
	}
	if err != nil {
		opened.close()
		return nil, err
	}
	opened.running.Go(func() { opened.watch(min(watchPeriod, max(lasts/3, 100*time.Millisecond))) })
	opened.publisher.start(opened)
	return opened, nil
}

// adviseTrust is for a failure at a step where servers turn away a certificate, which many do by hanging up.
func (t terms) adviseTrust(err error) error {
	if t.own == nil || errors.Is(err, ua.StatusBadTooManySessions) {
		return err
	}
	return hint.With(fmt.Errorf("the secure connection failed: %s", err.Error()), t.own.advice())
}

// create logs in, and returns how long the server keeps an idle session.
func (s *session) create(ctx context.Context, t terms) (time.Duration, error) {
	request := &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI:  "urn:tidegate",
			ProductURI:      "urn:tidegate",
			ApplicationName: ua.NewLocalizedText("Tidegate"),
			ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL:             s.server.access.URL.String(),
		SessionName:             "tidegate-" + rand.Text()[:8],
		ClientNonce:             make([]byte, 32),
		RequestedSessionTimeout: float64(sessionTimeout.Milliseconds()),
		MaxResponseMessageSize:  maxMessage,
	}
	_, _ = rand.Read(request.ClientNonce)
	if t.own != nil {
		request.ClientCertificate = t.own.certificate.Raw
		request.ClientDescription.ApplicationURI = t.own.certificate.URIs[0].String()
	}
	created, err := call[*ua.CreateSessionResponse](ctx, s.channel, request)
	if err != nil {
		return 0, t.adviseTrust(err)
	}
	s.token = created.AuthenticationToken
	// The endpoint's certificate is the one that has been checked.
	certificate := slices.Clip(t.endpoint.ServerCertificate)
	if err := s.secure.VerifySessionSignature(certificate, request.ClientNonce, created.ServerSignature.Signature); err != nil {
		return 0, fmt.Errorf("the server cannot prove that the certificate is its own: %w", err)
	}
	return time.Duration(created.RevisedSessionTimeout) * time.Millisecond, s.activate(ctx, t, created)
}

func (s *session) activate(ctx context.Context, t terms, created *ua.CreateSessionResponse) error {
	signature, algorithm, err := s.secure.NewSessionSignature(slices.Clip(created.ServerCertificate), created.ServerNonce)
	if err != nil {
		return err
	}
	user := ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: t.login.PolicyID})
	if a := s.server.access; a.Username != "" {
		token := &ua.UserNameIdentityToken{PolicyID: t.login.PolicyID, UserName: a.Username}
		token.Password, token.EncryptionAlgorithm, err = s.secure.EncryptUserPassword(
			t.login.SecurityPolicyURI, string(a.Password), t.endpoint.ServerCertificate, created.ServerNonce)
		if err != nil {
			return fmt.Errorf("encrypt the password: %w", err)
		}
		user = ua.NewExtensionObject(token)
	}
	_, err = call[*ua.ActivateSessionResponse](ctx, s.channel, &ua.ActivateSessionRequest{
		ClientSignature:    &ua.SignatureData{Algorithm: algorithm, Signature: signature},
		UserIdentityToken:  user,
		UserTokenSignature: &ua.SignatureData{},
	})
	return err
}

// learn reads the server's namespaces and limits, one at a time since the limits are not known yet.
func (s *session) learn(ctx context.Context) error {
	var values []any
	for _, node := range []uint32{
		id.Server_NamespaceArray,
		id.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
		id.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
	} {
		results, err := s.readOnce(ctx, []*ua.ReadValueID{attributeOf(standardNode(node), ua.AttributeIDValue)})
		if err != nil {
			return err
		}
		values = append(values, results[0].Value.Value())
	}
	s.namespaces, _ = values[0].([]string)
	if len(s.namespaces) == 0 {
		return hint.New("the server does not list its namespaces", "wait for it to start, and check the user's rights")
	}
	s.maxRead = s.batchWithin(values[1])
	s.maxMonitor = s.batchWithin(values[2])
	return nil
}

// batchWithin takes one of the server's limits, which may be missing, or 0 for none.
func (s *session) batchWithin(limit any) int {
	batch := maxBatch
	if stated, _ := limit.(uint32); stated > 0 {
		batch = int(min(stated, maxBatch))
	}
	if tooMany := int(s.server.tooMany.Load()); tooMany > 0 {
		batch = min(batch, max(tooMany/2, 1))
	}
	return batch
}

// healthNodes are read after other nodes, to tell whether what was read of those can be believed.
func healthNodes() []*ua.ReadValueID {
	return []*ua.ReadValueID{
		attributeOf(standardNode(id.Server_ServerStatus_State), ua.AttributeIDValue),
		attributeOf(standardNode(id.Server_NamespaceArray), ua.AttributeIDValue),
	}
}

// checkHealth takes results that end with those of healthNodes, and returns the rest.
func (s *session) checkHealth(results []*ua.DataValue) ([]*ua.DataValue, error) {
	rest := len(results) - 2
	if state, _ := results[rest].Value.Value().(int32); state != int32(ua.ServerStateRunning) {
		return nil, hint.New("the server's state is "+strings.TrimPrefix(ua.ServerState(state).String(), "ServerState"),
			"put it into its running state")
	}
	if namespaces, _ := results[rest+1].Value.Value().([]string); !slices.Equal(namespaces, s.namespaces) {
		err := errors.New("the server's namespaces have changed")
		s.logOut()
		s.end(err)
		return nil, err
	}
	return results[:rest], nil
}

// checkNow asks for the server's health alone.
func (s *session) checkNow(ctx context.Context) error {
	_, err := s.readChecked(ctx, healthNodes(), new(s.maxRead))
	return err
}

// watch keeps the session from timing out, and ends it if the server is frozen, which TCP does not show.
func (s *session) watch(period time.Duration) {
	for link.Sleep(s.life, period) {
		if err := s.checkNow(s.life); err != nil {
			s.logOut()
			s.end(err)
		}
	}
}

// logOut frees the session's place on the server, and does not wait long for one that is frozen.
func (s *session) logOut() {
	if s.token != nil {
		_, _ = s.exchange(s.life, &ua.CloseSessionRequest{DeleteSubscriptions: true}, min(s.timeout, time.Second))
	}
}

func (s *session) close() {
	s.logOut()
	s.channel.close()
}
