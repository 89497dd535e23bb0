//go:build !slim

package opcua

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// Ask implements drivers.Asker. Only a method has an answer.
func (d *device) Ask(ctx context.Context, name string, value message.Value) (message.Value, error) {
	p := d.byName[name]
	if p == nil {
		return message.Value{}, drivers.ErrNotWritable
	}
	if err := drivers.Expired(ctx); err != nil {
		return message.Value{}, err
	}
	s, err := d.server.session(ctx)
	if err != nil {
		return message.Value{}, err
	}
	// The node and its type are found afresh, since a download to a PLC may have changed either.
	f := &finder{session: s, sources: d.sources, progress: func() {}}
	node, err := f.find(ctx, p)
	if err != nil {
		return message.Value{}, err
	}
	if p.method == "" {
		return message.Value{}, s.writeNode(ctx, p, node, value)
	}
	return f.callMethod(ctx, p, node, value)
}

// callMethod calls p's method on an object, once.
func (f *finder) callMethod(ctx context.Context, p *point, object *ua.NodeID, value message.Value) (message.Value, error) {
	method, err := f.session.methodOf(ctx, object, p.method)
	if err != nil {
		return message.Value{}, err
	}
	parameters, err := f.parameters(ctx, method)
	if err != nil {
		return message.Value{}, err
	}
	arguments, err := p.arguments(value, parameters)
	if err != nil {
		return message.Value{}, err
	}
	request := &ua.CallRequest{
		MethodsToCall: []*ua.CallMethodRequest{{ObjectID: object, MethodID: method, InputArguments: arguments}},
	}
	var outputs []*ua.Variant
	err = f.session.sendOnce(ctx, request, func(response ua.Response) (ua.StatusCode, bool) {
		called, _ := response.(*ua.CallResponse)
		if called == nil || len(called.Results) != 1 {
			return 0, false
		}
		outputs = called.Results[0].OutputArguments
		return called.Results[0].StatusCode, true
	})
	if err != nil {
		return message.Value{}, err
	}
	return p.answer(outputs), nil
}

func (s *session) methodOf(ctx context.Context, object *ua.NodeID, name string) (*ua.NodeID, error) {
	methods, err := s.children(ctx, object, ua.NodeClassMethod)
	if err != nil {
		return nil, err
	}
	methods = slices.DeleteFunc(methods, func(c child) bool { return c.name != name })
	if len(methods) == 0 {
		return nil, fmt.Errorf("the object has no method %q", name)
	}
	if slices.ContainsFunc(methods, func(c child) bool { return !c.id.Equal(methods[0].id) }) {
		return nil, fmt.Errorf("several of the object's methods are named %q", name)
	}
	return methods[0].id, nil
}

// parameters is what a method says that it takes. It also checks that the server's namespaces are still the same.
func (f *finder) parameters(ctx context.Context, method *ua.NodeID) ([]*ua.Argument, error) {
	s := f.session
	properties, err := f.folder(ctx, method)
	if err != nil {
		return nil, err
	}
	listed := properties["InputArguments"]
	if len(listed) == 0 {
		return nil, s.checkNow(ctx)
	}
	nodes := []*ua.ReadValueID{attributeOf(listed[0], ua.AttributeIDValue)}
	results, err := s.readChecked(ctx, append(nodes, healthNodes()...), new(s.maxRead))
	if err != nil {
		return nil, err
	}
	if !isGood(results[0].Status) {
		return nil, fmt.Errorf("the method's arguments cannot be read: %s", statusName(results[0].Status))
	}
	objects, _ := results[0].Value.Value().([]*ua.ExtensionObject)
	var parameters []*ua.Argument
	for _, object := range objects {
		parameter, ok := object.Value.(*ua.Argument)
		if !ok {
			return nil, errors.New("the method's list of arguments makes no sense")
		}
		parameters = append(parameters, parameter)
	}
	return parameters, nil
}

// arguments takes a list with a value for each parameter. One value needs no list, and true stands for none.
func (p *point) arguments(v message.Value, parameters []*ua.Argument) ([]*ua.Variant, error) {
	values := []message.Value{v}
	if len(parameters) == 0 && v.Equal(message.BoolValue(true)) {
		values = nil
	}
	notList := v.Kind() == message.JSON && json.Unmarshal([]byte(v.Text()), &values) != nil
	if notList || len(values) != len(parameters) {
		return nil, fmt.Errorf("%w: the method takes a list of %d values", drivers.ErrInvalidValue, len(parameters))
	}
	arguments := []*ua.Variant{}
	for i, parameter := range parameters {
		element, known := builtInType(parameter.DataType)
		if !known || parameter.ValueRank > 1 {
			return nil, fmt.Errorf("%w: the argument %.40q is not of a plain type", drivers.ErrInvalidValue, parameter.Name)
		}
		argument, err := p.encode(values[i], form{element: element, array: parameter.ValueRank >= 0})
		if err != nil {
			return nil, fmt.Errorf("the argument %.40q: %w", parameter.Name, err)
		}
		arguments = append(arguments, argument)
	}
	return arguments, nil
}

// answer is a method's only output, or a list of them, with null for each that is no plain value.
func (p *point) answer(outputs []*ua.Variant) message.Value {
	values := make([]message.Value, len(outputs))
	for i, output := range outputs {
		values[i] = p.decode(&ua.DataValue{Value: output})
	}
	switch {
	case len(values) == 0:
		return message.Value{}
	case len(values) == 1 && values[0].Good():
		return values[0]
	}
	return message.Marshal(values)
}
