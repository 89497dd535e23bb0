package thingsboard

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/internal/version"
)

// rpc is a call from the server.
type rpc struct {
	ID     int32           `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// shape turns the command path's response into what the server's widgets expect.
type shape func(command.Response) any

type object = map[string]any

func (c *conn) childRPC(m mqttconn.Incoming) error {
	var call struct {
		Device string
		Data   *rpc
		ID     *int32 // only an answer has one here
	}
	if err := json.Unmarshal(m.Payload, &call); err != nil || call.Device == "" || call.Data == nil {
		return errors.Join(errors.New("expected `device` and `data`"), err)
	}
	if call.ID != nil {
		return errors.New("this is an answer and not a call; is the server a plain MQTT broker?")
	}
	device := c.names.local(call.Device)
	target, settings := c.addressee(device, call.Data.Method)
	request, shape := settings.translate(target, *call.Data)
	if method, _ := command.Lookup(request.Method); c.mayShareDevices && method.Changes {
		request = refuse(command.Forbidden, "this call may be meant for another site's device of the same name; "+
			"give the gateway's `thingsboard` uplink a `device_name`")
	}
	request.Sent = m.Sent
	c.submit(device, *call.Data, request, shape, func(data any) (string, any) {
		return topicRPC, object{"device": c.names.remote(device), "id": call.Data.ID, "data": data}
	})
	return nil
}

func (c *conn) gatewayRPC(id string, m mqttconn.Incoming) {
	var r rpc
	err := json.Unmarshal(m.Payload, &r)
	n, idErr := strconv.ParseInt(id, 10, 32)
	r.ID = int32(n)
	request := refuse(command.BadRequest, "expected an id and a JSON object with `method` and `params`")
	shape := plain
	if m.TooLarge {
		request = refuse(command.TooLarge, "the request is over the limit of 1 MiB")
	} else if err == nil && idErr == nil {
		request, shape = c.translate(r)
	}
	request.Sent = m.Sent
	c.submit("", r, request, shape, func(data any) (string, any) { return topicOwnResponse + id, data })
}

// submit always replies, since the server repeats a call until it has an answer.
func (c *conn) submit(
	device string, r rpc, request command.Request, shape shape, envelope func(data any) (topic string, payload any),
) {
	acknowledged := func() {}
	// Repeats of a method that changes nothing need not be told apart.
	if method, _ := command.Lookup(request.Method); request.Invalid == nil && method.Changes {
		call := c.pending.identify(c, device, r)
		request.ID = call.requestID()
		acknowledged = call.acknowledged
	}
	c.env.Submit(request, func(response command.Response) {
		topic, data := envelope(shape(response))
		payload, _ := json.Marshal(data)
		// The server would hang up on it, and then repeat the call.
		if limit := c.limits.Load().Payload - packetOverhead; len(payload) > limit {
			_, data = envelope(failure(command.Errorf(command.TooLarge, "the command ran, but its answer is over the "+
				"server's limit of %d bytes", limit)))
			payload, _ = json.Marshal(data)
		}
		_ = c.publish(device, oneMessage, topic, payload, func(err error) {
			if err == nil {
				acknowledged()
			}
		})
	})
}

func refuse(code command.Code, why string) command.Request {
	return command.Request{Invalid: &command.Error{Code: code, Message: why}}
}

func failure(e *command.Error) object { return object{"error": e.Message, "code": e.Code} }

// plain answers with the result itself. The server takes no null for one.
func plain(r command.Response) any {
	switch {
	case r.Error != nil:
		return failure(r.Error)
	case len(r.Result) == 0 || string(r.Result) == "null":
		return object{}
	}
	return r.Result
}

// fixed answers a success with what result returns.
func fixed(result func(command.Response) any) shape {
	return func(r command.Response) any {
		if r.Error != nil {
			return failure(r.Error)
		}
		return result(r)
	}
}

var success = fixed(func(command.Response) any { return object{"success": true} })

func (r rpc) request(device string) command.Request {
	if string(r.Params) == "null" || string(r.Params) == `""` {
		r.Params = nil
	}
	return command.Request{Method: r.Method, Params: r.Params, Device: device}
}

// translate turns a child's RPC into a command addressed to it, which the command path lets reach nothing else.
func (d deviceSettings) translate(device string, r rpc) (command.Request, shape) {
	if m, ok := d.Methods[r.Method]; ok {
		return m.request(device, r.Params), m.reply(cmp.Or(m.Reply, d.Reply))
	}
	return r.request(device), plain
}

func (m method) request(device string, params json.RawMessage) (r command.Request) {
	if m.Read != "" {
		r, _ = command.NewRequest("read", command.ReadParams{Device: device, Point: m.Read})
	} else {
		r, _ = command.NewRequest("write", command.WriteParams{Device: device, Point: m.Write, Value: m.value(params)})
	}
	r.Device = device
	return r
}

// value is what a call writes. The command path refuses an absent one.
func (m method) value(params json.RawMessage) message.Value {
	if m.Value.Good() {
		return m.Value.Value
	}
	if len(params) == 0 || string(params) == "null" {
		return m.Default.Value
	}
	var value message.Value
	_ = json.Unmarshal(params, &value)
	return value
}

// reply answers in the form that `reply` names.
func (m method) reply(form string) shape {
	return func(r command.Response) any {
		var result struct {
			Value, Answer message.Value
			Values        map[string]message.Value
			Errors        map[string]string
		}
		_ = r.Decode(&result)
		if r.Error == nil && m.Read != "" {
			result.Value = result.Values[m.Read]
			if !result.Value.Good() {
				r.Error = command.Errorf(command.DeviceError, "`%s` has no value: %s", m.Read, result.Errors[m.Read])
			}
		}
		if result.Answer.Good() {
			result.Value = result.Answer
		}
		switch {
		case (form == "result" || form == "output") && r.Error != nil:
			return object{"result": failure(r.Error)}
		case form == "output" && m.Read == "":
			return object{"result": object{"result": result.Answer}}
		case form == "output":
			return object{"result": object{"result": result.Value}}
		case form == "result":
			return object{"result": object{"value": result.Value}}
		case r.Error != nil:
			return failure(r.Error)
		case form == "success" && (m.Read != "" || result.Answer.Good()):
			return object{"result": result.Value}
		case form == "success":
			return object{"success": true}
		}
		return result.Value
	}
}

// translate turns an RPC to the gateway into a command. The methods that the
// uplink answers itself go as a ping, so that the limits on commands hold for them too.
func (c *conn) translate(r rpc) (command.Request, shape) {
	ping := command.Request{Method: "ping"}
	resp := func(result func() any) shape {
		return fixed(func(command.Response) any { return object{"code": 200, "resp": result()} })
	}
	switch r.Method {
	case "gateway_ping":
		return ping, resp(func() any { return "pong" })
	case "gateway_version":
		return ping, resp(func() any { return object{"current_version": version.Version, "latest_version": version.Version} })
	case "gateway_devices":
		return ping, resp(func() any { return c.connectors() })
	case "gateway_stats":
		return ping, fixed(func(command.Response) any { return c.dashboard.totals(c.connectors()) })
	case "gateway_restart":
		return command.Request{Method: "restart"}, success
	case "gateway_device_renamed", "gateway_device_deleted":
		if err := c.notified(r); err != nil {
			return refuse(command.BadRequest, err.Error()), plain
		}
		return ping, success
	}
	if strings.HasPrefix(r.Method, "gateway_") {
		return refuse(command.UnknownMethod, "Method not found"), func(command.Response) any {
			return object{"error": "Method not found", "code": 404}
		}
	}
	return r.request(""), plain
}

// notified takes the server's word that devices have been renamed or deleted. Each connects anew.
func (c *conn) notified(r rpc) error {
	var renames map[string]string
	var gone string
	if r.Method == "gateway_device_deleted" && json.Unmarshal(r.Params, &gone) == nil {
		renames = map[string]string{gone: ""}
	} else if json.Unmarshal(r.Params, &renames) != nil {
		return errors.New("expected a device's name, or its old name with its new one")
	}
	for from, to := range renames {
		if device, ok := c.names.rename(from, to); ok {
			c.env.Log.Info("ThingsBoard has renamed or deleted a device", "device", device, "name", to)
			c.forget(device)
			c.introduced.Delete(device)
		}
	}
	return nil
}
