package thingsboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"sync/atomic"

	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

const credentialsFile = "credentials"

// credentials are what provisioning has registered. The gateway makes them up and
// stores them before it asks, because the server provisions a name only once:
// a lost answer would otherwise lock the gateway out. A server that has the
// device ready answers with that one's credentials instead.
type credentials struct {
	Name      string `json:"name"`
	ClientID  string `json:"clientId,omitempty"`
	Username  string `json:"userName,omitempty"`
	Password  string `json:"password,omitempty"`
	Confirmed bool   `json:"confirmed"` // a login with them has worked
}

// provisioning holds credentials that the server has given, in case the disk has not taken them.
type provisioning struct{ given atomic.Pointer[credentials] }

// login connects, after provisioning if that is due.
func (t *transport) login(
	ctx context.Context, url link.URL, o mqttconn.Options, handle func(mqttconn.Incoming),
) (*mqttconn.Conn, error) {
	o.Handle = handle
	if t.Provision == nil {
		return mqttconn.Dial(ctx, url, o)
	}
	own, err := t.credentials()
	if err != nil {
		return nil, fmt.Errorf("provisioning: %w", err)
	}
	var refused error
	if !own.Confirmed {
		refused = t.provision(ctx, url, o, &own)
	}
	o.ClientID = cmp.Or(own.ClientID, o.ClientID)
	o.Username = own.Username
	o.Password = conf.Secret(own.Password)
	client, err := mqttconn.Dial(ctx, url, o)
	switch {
	case err != nil && refused != nil:
		return nil, fmt.Errorf("provisioning: %w", refused)
	case err == nil && !own.Confirmed:
		own.Confirmed = true
		t.provisioning.given.Store(&own)
		t.document(credentialsFile).save(own)
		t.env.Log.Info("ThingsBoard has provisioned the gateway", "name", own.Name)
	}
	return client, err
}

func (t *transport) credentials() (own credentials, _ error) {
	if given := t.provisioning.given.Load(); given != nil {
		return *given, nil
	}
	name := t.naming.gateway
	if err := t.env.State.Load(credentialsFile, &own); err != nil || own.Name == name {
		return own, err
	}
	own = (credentials{Name: name})
	switch t.Provision.Credentials {
	case "x509":
	case "basic":
		own.ClientID = rand.Text()
		own.Username = rand.Text()
		own.Password = rand.Text()
	default:
		own.Username = rand.Text()
	}
	return own, t.env.State.Save(credentialsFile, own)
}

func (t *transport) provisionRequest(own *credentials) []byte {
	request := object{
		"provisionDeviceKey":    string(t.Provision.Key),
		"provisionDeviceSecret": string(t.Provision.Secret),
		"deviceName":            own.Name,
		"gateway":               true,
	}
	switch {
	case own.Password != "":
		request["credentialsType"] = "MQTT_BASIC"
		request["clientId"] = own.ClientID
		request["username"] = own.Username
		request["password"] = own.Password
	case own.Username != "":
		request["credentialsType"] = "ACCESS_TOKEN"
		request["token"] = own.Username
	default:
		// Encoded anew, since the certificate's file may hold the key too.
		for _, pair := range t.options.TLSConfig.Certificates {
			request["credentialsType"] = "X509_CERTIFICATE"
			request["hash"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))
		}
	}
	payload, _ := json.Marshal(request)
	return payload
}

func (t *transport) provision(ctx context.Context, url link.URL, o mqttconn.Options, own *credentials) error {
	answers := make(chan []byte, 1)
	o.Username = "provision"
	o.TLSConfig = o.TLSConfig.Clone()
	o.TLSConfig.Certificates = nil
	o.TLSConfig.ClientSessionCache = nil // the server does not know the certificate yet
	o.Handle = func(m mqttconn.Incoming) {
		select {
		case answers <- m.Payload:
		default:
		}
		m.Ack()
	}
	client, err := mqttconn.Dial(ctx, url, o)
	if err != nil {
		return err
	}
	defer client.Close()
	// Servers up to 3.8.1 ignore this, and send the answer all the same.
	subscribing, cancel := context.WithTimeout(ctx, t.timing.answer)
	_ = client.Subscribe(subscribing, "/provision/response")
	cancel()
	if err := ctx.Err(); err != nil {
		return err
	}
	request := mqttconn.Publication{Topic: "/provision/request", Payload: t.provisionRequest(own)}
	if err := client.Publish(request, func(error) {}); err != nil {
		return err
	}
	// The answer may come only once, so even a stop or a reload waits a moment for it.
	waiting, giveUp := context.WithTimeout(context.WithoutCancel(ctx), t.timing.ack)
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		link.Sleep(waiting, t.timing.answer)
		giveUp()
	})()
	select {
	case answer := <-answers:
		return t.provisioned(answer, own)
	case <-client.Done():
	case <-waiting.Done():
	}
	if len(answers) > 0 {
		return t.provisioned(<-answers, own)
	}
	return cmp.Or(client.Err(), errors.New("the server did not answer"))
}

// provisioned stores the credentials in the answer, in case the server has chosen others.
func (t *transport) provisioned(payload []byte, own *credentials) error {
	var answer struct {
		Status, ErrorMsg, CredentialsType string
		CredentialsValue                  json.RawMessage
	}
	err := json.Unmarshal(payload, &answer)
	given := credentials{Name: own.Name}
	switch {
	case err != nil:
	case answer.Status == "FAILURE":
		return fmt.Errorf("the server will not provision %q; if it has that device already, delete its server attribute "+
			"`provisionState` (pre-provisioned devices) or the device itself, "+
			"and otherwise check the profile's strategy", own.Name)
	case answer.Status != "SUCCESS":
		return fmt.Errorf("the server answered %.20q (%.200q); check the key and secret", answer.Status, answer.ErrorMsg)
	case answer.CredentialsType == "ACCESS_TOKEN":
		err = json.Unmarshal(answer.CredentialsValue, &given.Username)
	case answer.CredentialsType == "MQTT_BASIC":
		err = json.Unmarshal(answer.CredentialsValue, &given)
	}
	if err != nil {
		return fmt.Errorf("cannot read the answer: %w", err)
	}
	*own = given
	t.provisioning.given.Store(&given)
	t.document(credentialsFile).save(given)
	return nil
}
