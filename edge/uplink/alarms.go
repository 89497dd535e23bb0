package uplink

import "tidegate/internal/message"

// sendTaken is Conn.Send for what the uplink takes of batch. Only alarm events can hold more than that.
func (s *session) sendTaken(batch []*message.Message, maxBytes int, done func(error)) (Sent, error) {
	if batch[0].Lane == message.Normal || s.env.Only.TakesAll() {
		return s.conn.Send(s.ctx, batch, maxBytes, done)
	}
	taken := make([]*message.Message, 0, len(batch))
	for _, m := range batch {
		if m.Schema.Type == message.AlarmEvent {
			m = s.env.Only.Alarm(m)
		}
		if m == nil {
			break
		}
		taken = append(taken, m)
	}
	if len(taken) == 0 {
		done(nil)
		return Sent{Messages: 1, LeftOut: true}, nil
	}
	return s.conn.Send(s.ctx, taken, maxBytes, done)
}
