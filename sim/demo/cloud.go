package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

// cloud is a subscriber that prints what the gateway publishes.
type cloud struct {
	conn *mqttconn.Conn
	out  io.Writer

	mu       sync.Mutex
	last     int64 // the number of the latest poll
	missing  int64
	answered bool
	quiet    bool
}

func subscribe(ctx context.Context, broker string, out io.Writer) (_ *cloud, err error) {
	c := &cloud{out: out}
	var url link.URL
	if err := url.UnmarshalText([]byte("mqtt://" + broker)); err != nil {
		return nil, err
	}
	c.conn, err = mqttconn.Dial(ctx, url, mqttconn.Options{
		Settings: mqttconn.Settings{ClientID: "cloud", Keepalive: time.Minute},
		Handle:   c.handle,
	})
	if err != nil {
		return nil, err
	}
	return c, c.conn.Subscribe(ctx, "tidegate/demo/#")
}

func (c *cloud) handle(m mqttconn.Incoming) {
	defer m.Ack()
	c.mu.Lock()
	defer c.mu.Unlock()
	var records []struct {
		Type, Device string
		TS           int64
		Values       json.RawMessage
	}
	topic := path.Base(m.Topic)
	c.answered = c.answered || topic == "response"
	if c.quiet {
		return
	}
	if json.Unmarshal(m.Payload, &records) != nil {
		fmt.Fprintf(c.out, "  %-8s %-9s %s\n", "", topic, m.Payload)
	}
	for _, r := range records {
		kind := r.Type
		read := time.UnixMilli(r.TS)
		if kind == "" {
			var values struct{ Poll int64 }
			_ = json.Unmarshal(r.Values, &values)
			if values.Poll <= c.last {
				continue // sent again because the cut took its acknowledgement
			}
			kind = "reading"
			c.missing += values.Poll - c.last - 1
			c.last = values.Poll
		}
		late := ""
		if age := time.Since(read); age > time.Second/2 {
			late = fmt.Sprintf("  (%.1fs in the buffer)", age.Seconds())
		}
		fmt.Fprintf(c.out, "  %s %-9s %s %s%s\n", read.Format(time.TimeOnly), kind, r.Device, r.Values, late)
	}
}

// locked returns a condition on c that is safe to test.
func (c *cloud) locked(condition func() bool) func() bool {
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return condition()
	}
}

func (c *cloud) reached(poll int64) func() bool {
	return c.locked(func() bool { return c.last >= poll })
}

// finish ends the printing, and returns how many polls have been made and how many of those never came.
func (c *cloud) finish() (polls, missing int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quiet = true
	return c.last, c.missing
}
