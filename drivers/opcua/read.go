//go:build !slim

package opcua

import (
	"context"

	"github.com/gopcua/opcua/ua"
)

func attributeOf(node *ua.NodeID, attribute ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: attribute, DataEncoding: &ua.QualifiedName{}}
}

// readOnce is one request, with a result for each node.
func (s *session) readOnce(ctx context.Context, nodes []*ua.ReadValueID) ([]*ua.DataValue, error) {
	request := &ua.ReadRequest{NodesToRead: nodes, TimestampsToReturn: ua.TimestampsToReturnNeither}
	response, err := call[*ua.ReadResponse](ctx, s.channel, request)
	if err != nil {
		return nil, err
	}
	if len(response.Results) != len(nodes) {
		return nil, s.broken("it gave %d values for %d nodes", len(response.Results), len(nodes))
	}
	return response.Results, nil
}

// read reads nodes in batches, and lowers *batch to what the server takes.
func (s *session) read(ctx context.Context, nodes []*ua.ReadValueID, batch *int) ([]*ua.DataValue, error) {
	send := func(part []*ua.ReadValueID) ([]*ua.DataValue, error) { return s.readOnce(ctx, part) }
	tooLarge := &ua.DataValue{Status: ua.StatusBadResponseTooLarge, Value: &ua.Variant{}}
	return inBatches(s, nodes, batch, send, tooLarge)
}

// readChecked is read for nodes that end with healthNodes. It returns the results of the others.
func (s *session) readChecked(ctx context.Context, nodes []*ua.ReadValueID, batch *int) ([]*ua.DataValue, error) {
	results, err := s.read(ctx, nodes, batch)
	if err != nil {
		return nil, err
	}
	return s.checkHealth(results)
}

// inBatches sends operations one batch at a time, and halves *batch whenever the server finds one too large.
// An operation that is too large by itself has the result tooLarge, and does not slow the others.
func inBatches[O, R any](s *session, operations []O, batch *int, send func([]O) ([]R, error), tooLarge R) ([]R, error) {
	all := make([]R, 0, len(operations))
	usual := *batch
	for len(operations) > 0 {
		size := min(*batch, len(operations))
		results, err := send(operations[:size])
		switch {
		case err == nil:
		case !isTooLarge(err):
			return nil, err
		case s.life.Err() != nil:
			if size > 1 {
				s.server.tooMany.Store(int64(size))
			}
			return nil, err
		case size > 1:
			*batch = (size + 1) / 2
			continue
		default:
			results = []R{tooLarge}
			*batch = usual
		}
		all = append(all, results...)
		operations = operations[size:]
	}
	return all, nil
}
