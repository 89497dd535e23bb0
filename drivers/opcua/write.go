//go:build !slim

package opcua

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/gopcua/opcua/ua"

	"tidegate/drivers"
	"tidegate/internal/message"
)

func (d *device) Write(ctx context.Context, name string, value message.Value) error {
	_, err := d.Ask(ctx, name, value)
	return err
}

func (s *session) writeNode(ctx context.Context, p *point, node *ua.NodeID, value message.Value) error {
	write := &ua.WriteValue{NodeID: node, AttributeID: ua.AttributeIDValue}
	if p.index != nil {
		write.IndexRange = strconv.Itoa(*p.index)
	}
	form, err := s.formOf(ctx, write)
	if err != nil {
		return err
	}
	variant, err := p.encode(value, form)
	if err != nil {
		return err
	}
	// The value goes alone: many servers refuse a write that has a timestamp or a status.
	write.Value = &ua.DataValue{EncodingMask: ua.DataValueValue, Value: variant}
	return s.write(ctx, write)
}

// form is what a node holds.
type form struct {
	element ua.TypeID
	array   bool
}

// formOf learns the type of the node that a write is for.
func (s *session) formOf(ctx context.Context, write *ua.WriteValue) (form, error) {
	current := attributeOf(write.NodeID, ua.AttributeIDValue)
	current.IndexRange = write.IndexRange
	nodes := []*ua.ReadValueID{
		attributeOf(write.NodeID, ua.AttributeIDDataType),
		attributeOf(write.NodeID, ua.AttributeIDValueRank),
		current,
	}
	results, err := s.readChecked(ctx, append(nodes, healthNodes()...), new(s.maxRead))
	if err != nil {
		return form{}, err
	}
	dataType, _ := results[0].Value.Value().(*ua.NodeID)
	if dataType == nil || !isGood(results[0].Status) {
		return form{}, fmt.Errorf("the node's type cannot be read: %s", statusName(results[0].Status))
	}
	rank, _ := results[1].Value.Value().(int32)
	held := results[2].Value
	// A type that is derived, such as an enumeration, or abstract, such as Number, shows in the value that the node holds.
	f := form{element: held.Type(), array: rank >= 0 || held.Has(ua.VariantArrayValues)}
	if held.Type() != ua.TypeIDNull {
		f.array = held.Has(ua.VariantArrayValues)
	}
	if element, ok := builtInType(dataType); ok {
		f.element = element
	}
	switch {
	case rank > 1 || len(held.ArrayDimensions()) > 1:
		return f, fmt.Errorf("%w: an array of several dimensions cannot be written", drivers.ErrInvalidValue)
	case write.IndexRange != "" && (!isGood(results[2].Status) || !f.array || held.ArrayLength() != 1):
		// A server that ignores the range would replace the whole array with the one element.
		return f, fmt.Errorf("the server does not give element %s by itself, so it was not written", write.IndexRange)
	}
	return f, nil
}

func builtInType(dataType *ua.NodeID) (_ ua.TypeID, ok bool) {
	number := dataType.IntID()
	return ua.TypeID(number), dataType.Namespace() == 0 && number >= 1 && number <= uint32(ua.TypeIDLocalizedText)
}

func (s *session) write(ctx context.Context, write *ua.WriteValue) error {
	request := &ua.WriteRequest{NodesToWrite: []*ua.WriteValue{write}}
	return s.sendOnce(ctx, request, func(response ua.Response) (ua.StatusCode, bool) {
		written, _ := response.(*ua.WriteResponse)
		if written == nil || len(written.Results) != 1 {
			return 0, false
		}
		return written.Results[0], true
	})
}

// sendOnce sends a request that changes something. statusOf finds its one result in the response, if that has one.
func (s *session) sendOnce(ctx context.Context, request ua.Request, statusOf func(ua.Response) (ua.StatusCode, bool)) error {
	if err := s.turn.Take(ctx); err != nil {
		return err
	}
	defer s.turn.Release()
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	response, err := s.exchange(ctx, request, s.timeout)
	var refused refusal
	if errors.As(err, &refused) && s.life.Err() == nil {
		return outcome(refused.status)
	}
	status, found := statusOf(response)
	if err == nil && !found {
		err = s.broken("its answer to a write has no result")
	}
	if err != nil {
		if ctx.Err() == nil {
			s.logOut()
		}
		s.end(errors.New("a write was not answered"))
		return fmt.Errorf("%w: %s", drivers.ErrOutcomeUnknown, err.Error())
	}
	return outcome(status)
}

// outcome tells from a write's status what has become of it.
func outcome(status ua.StatusCode) error {
	switch withoutFlags(status) {
	case ua.StatusGoodClamped:
		return fmt.Errorf("%w: the server stored another value than it was sent (GoodClamped); read the point",
			drivers.ErrOutcomeUnknown)
	case ua.StatusBadTimeout, ua.StatusBadCommunicationError, ua.StatusBadNoCommunication,
		ua.StatusBadInternalError, ua.StatusBadUnexpectedError, ua.StatusBadDeviceFailure:
		// A server that stands for other equipment may have passed the write on.
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, refusal{status})
	}
	switch {
	case isGood(status):
		return nil
	case status&ua.StatusBad == 0:
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, refusal{status})
	}
	return fmt.Errorf("%w: %w", drivers.ErrRefused, refusal{status})
}
