package httpdevice

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

type signIn struct {
	Path string       `yaml:"path,required" doc:"Where on the device the login is posted."`
	Body conf.Secret  `yaml:"body" doc:"What is posted, as JSON or a form."`
	JSON payload.Path `yaml:"json" doc:"JSON path of the token in the answer; access_token by default."`
}

// credentials is what has been learned of a device's login. Only the holder of the server's turn uses it.
type credentials struct {
	basic  bool // the device has asked for a password, and offered no digest
	digest *link.Digest
	token  string
}

func (s *spec) parseLogin(n conf.Node) {
	s.header = s.Header(n, "Bearer")
	hasPassword := s.Username != "" || s.Password != ""
	if s.Auth != "" && !hasPassword {
		n.Get("auth").Errorf("`auth` needs `username` and `password`")
	}
	if s.SignIn != nil {
		if s.header.Get("Authorization") != "" {
			n.Get("login").Errorf("`login` takes the place of `username`, `password` and `token`; put them in its `body`")
		}
		s.checkPath(n.Get("login").Get("path"), s.SignIn.Path)
		if s.SignIn.JSON == nil {
			s.SignIn.JSON = payload.Path{"access_token"}
		}
	}
	// A device that takes a digest must never see the password itself.
	if hasPassword && s.Auth != "basic" {
		s.basic = s.header.Get("Authorization")
		s.header.Del("Authorization")
	}
}

// exchange sends a request with the device's login. If that is refused, it renews the login and tries once more.
func (d *device) exchange(ctx context.Context, r *request) (*link.Answer, error) {
	for renewed := false; ; renewed = true {
		authorization, err := d.authorization(ctx, r)
		if err != nil {
			return nil, err
		}
		answer, err := d.send(ctx, r, authorization)
		if answer == nil || answer.Code != http.StatusUnauthorized {
			return answer, err
		}
		again, challengeErr := d.takeChallenge(answer.Header)
		if challengeErr != nil {
			return answer, challengeErr
		}
		if renewed || !again {
			return answer, hint.With(err, "check the device's `username` and `password`, `token` or `login`")
		}
		r.sent = false // a device does not act on what it answers with 401
	}
}

func (d *device) authorization(ctx context.Context, r *request) (string, error) {
	switch login := &d.credentials; {
	case login.digest != nil:
		return login.digest.Authorization(d.Username, string(d.Password), r.method, r.url.RequestURI()), nil
	case login.basic:
		return d.basic, nil
	case d.SignIn == nil:
		return "", nil
	case login.token == "":
		token, err := d.fetchToken(ctx, r.deadline)
		if err != nil {
			return "", fmt.Errorf("log in: %w", err)
		}
		login.token = token
	}
	return "Bearer " + d.credentials.token, nil
}

// takeChallenge reports whether the next request would have another login than the one that was refused.
func (d *device) takeChallenge(header http.Header) (bool, error) {
	login := &d.credentials
	login.token = ""
	if d.basic == "" {
		return d.SignIn != nil, nil
	}
	digest, err := link.NewDigest(header)
	switch {
	case err != nil:
		return false, err
	case digest != nil:
		login.digest = digest
		return true, nil
	case login.basic || login.digest != nil || d.Auth == "digest":
		return false, nil
	}
	login.basic = true
	return true, nil
}

func (d *device) fetchToken(ctx context.Context, deadline time.Time) (string, error) {
	target, err := d.resolve(d.SignIn.Path)
	if err != nil {
		return "", err
	}
	login := &request{method: http.MethodPost, url: target, body: []byte(d.SignIn.Body), isLogin: true, deadline: deadline}
	answer, err := d.send(ctx, login, "")
	if err != nil {
		return "", err
	}
	document, _ := payload.ParseJSON(answer.Body)
	token := d.SignIn.JSON.Value(document)
	if token.Kind() != message.Text || token.Text() == "" || strings.ContainsFunc(token.Text(), notInToken) {
		return "", errors.New("the answer has no token at " + strings.Join(d.SignIn.JSON, "."))
	}
	return token.Text(), nil
}

func notInToken(r rune) bool { return r <= ' ' || r > '~' }
