//go:build !slim

package snmp

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// Write first reads the object. That gives its type, proves its row, and keeps
// a set from waiting in a frozen agent, which would carry it out whenever it woke.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, _ := d.schema.Slot(point)
	f := d.fields[slot]
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	if err := d.turn.Take(ctx); err != nil {
		return err
	}
	defer d.turn.Release()
	target, err := d.locate(ctx, f)
	if err != nil {
		return err
	}
	if err := f.checkBool(valueOf(target)); err != nil {
		return err
	}
	if f.SetAs != "" {
		target.Type = map[string]gosnmp.Asn1BER{
			"integer": gosnmp.Integer, "unsigned": gosnmp.Gauge32, "timeticks": gosnmp.TimeTicks,
			"text": gosnmp.OctetString, "ip_address": gosnmp.IPAddress,
		}[f.SetAs]
	} else if now := valueOf(target); !now.Good() {
		return hint.With(fmt.Errorf("%v cannot be read, so its type is not known", oid(target.Name)),
			"check the OID, or if the object can only be written give `set_as`")
	}
	target.Value, err = f.encode(target.Type, value)
	if err != nil {
		return drivers.InvalidValue(err)
	}
	return d.session.set(ctx, target)
}

// checkBool keeps 0 from being written as false to an object that has been seen to use other numbers.
func (f *field) checkBool(now message.Value) error {
	if f.As != "bool" || !now.IsNumber() {
		return nil
	}
	if _, err := register.Bool(now); err != nil {
		return fmt.Errorf("%w: `as: bool` writes 1 or 0, but the object holds %v; name its numbers with `enum`",
			drivers.ErrInvalidValue, now)
	}
	return nil
}

// locate reads the object that f stands for at this moment.
func (d *device) locate(ctx context.Context, f *field) (gosnmp.SnmpPDU, error) {
	const tries = 2
	for range tries {
		if err := d.findRows(ctx, []*field{f}); err != nil {
			return gosnmp.SnmpPDU{}, err
		}
		r := d.rows[f.row]
		if r.problem != nil {
			return gosnmp.SnmpPDU{}, r.problem
		}
		names := []string{string(f.OID) + r.index}
		if f.RowBy != "" {
			names = append(names, string(f.RowBy)+r.index)
		}
		got, err := d.session.get(ctx, names)
		if err != nil {
			return gosnmp.SnmpPDU{}, err
		}
		if f.RowBy == "" || f.row.namedBy(got[1]) {
			return got[0], nil
		}
		delete(d.rows, f.row)
	}
	return gosnmp.SnmpPDU{}, fmt.Errorf("the row %q keeps moving", f.row.name)
}

// set lets one datagram out. The library would send another after some reports of version 3.
func (s *session) set(ctx context.Context, v gosnmp.SnmpPDU) error {
	sent := false
	send := func(client *gosnmp.GoSNMP) (*gosnmp.SnmpPacket, error) {
		client.Community = string(cmp.Or(s.WriteCommunity, s.Community))
		s.socket.permit = func() error {
			if sent {
				return errors.New("the agent asked for the set to be sent again")
			}
			err := drivers.Expired(ctx)
			sent = err == nil
			return err
		}
		defer func() {
			client.Community = string(s.Community)
			s.socket.permit = nil
		}()
		return client.Set([]gosnmp.SnmpPDU{v})
	}
	if s.client == nil {
		return ctx.Err() // it ended the read that comes first
	}
	verb := fmt.Sprintf("set %v %q at", v.Type, valueOf(v).String())
	reply, err := s.exchange(ctx, request{verb: verb, names: []string{v.Name}, exact: true, send: send})
	switch {
	case err != nil && !sent:
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	switch reply.Error {
	case gosnmp.NoError:
		return nil
	case gosnmp.UndoFailed, gosnmp.CommitFailed, gosnmp.GenErr:
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, refusal(reply.Error))
	case gosnmp.NoAccess, gosnmp.NoSuchName, gosnmp.AuthorizationError:
		return hint.With(fmt.Errorf("%w: %w", drivers.ErrRefused, refusal(reply.Error)),
			"check that the user, or `write_community`, may write")
	}
	return fmt.Errorf("%w: %w", drivers.ErrRefused, refusal(reply.Error))
}

// rawNumber is the number that stands for v on the wire, and what the point then holds.
func (f *field) rawNumber(v message.Value) (raw, held message.Value, _ error) {
	if f.As == "bool" {
		on, err := register.Bool(v)
		if on {
			return message.IntValue(1), v, err
		}
		return message.IntValue(0), v, err
	}
	exact, err := f.number.Encode(v)
	if err != nil {
		return raw, held, err
	}
	places, finite := exact.FloatPrec()
	if f.Round != nil {
		places = 0
	} else if !finite {
		return raw, held, fmt.Errorf("%v is not a multiple of the point's scale; `round` allows the nearest", v)
	}
	raw, err = message.ParseNumber(exact.FloatString(places))
	if err != nil {
		return raw, held, err
	}
	held, err = f.number.Holds(raw, v)
	return raw, held, err
}

func (f *field) readsAs(v message.Value) (read, held message.Value, _ error) {
	raw, held, err := f.rawNumber(v)
	if err != nil {
		return v, v, err
	}
	return f.number.Decode(raw), held, nil
}

// encode gives v as the library takes a value of the type.
func (f *field) encode(kind gosnmp.Asn1BER, v message.Value) (any, error) {
	switch {
	case kind == gosnmp.IPAddress:
		address, err := netip.ParseAddr(v.String())
		if err != nil || !address.Is4() {
			return nil, errors.New("the object takes an IPv4 address")
		}
		return address.String(), nil
	case kind == gosnmp.OctetString && (f.selector.As == "" || f.As == "text" || f.As == "hex"):
		return f.encodeText(v)
	}
	raw, _, err := f.rawNumber(v)
	if err != nil {
		return nil, err
	}
	switch kind {
	case gosnmp.OctetString:
		return []byte(raw.String()), nil
	case gosnmp.Integer:
		return int(raw.Rat().Num().Int64()), checkWhole(raw.Rat(), v, math.MinInt32, math.MaxInt32)
	case gosnmp.Gauge32, gosnmp.TimeTicks, gosnmp.Uinteger32:
		return uint32(raw.Rat().Num().Int64()), checkWhole(raw.Rat(), v, 0, math.MaxUint32)
	}
	return nil, fmt.Errorf("an object of type %v cannot be written", kind)
}

// encodeText refuses a number unless the point has `as`, since it may have lost its spelling: 0012 would go as 12.
func (f *field) encodeText(v message.Value) ([]byte, error) {
	if f.As == "" && v.Kind() != message.Text {
		return nil, fmt.Errorf("the object takes text, and %.40s is not text; put it in double quotes", v)
	}
	if f.As == "hex" {
		return hex.DecodeString(v.String())
	}
	return []byte(v.String()), nil
}

func checkWhole(raw *big.Rat, v message.Value, low, high int64) error {
	if !raw.IsInt() {
		return fmt.Errorf("%v lies between two values that the object can hold; `round` allows the nearest", v)
	}
	if n := raw.Num(); !n.IsInt64() || n.Int64() < low || n.Int64() > high {
		return fmt.Errorf("%v does not fit the object, whose raw values are from %d to %d", v, low, high)
	}
	return nil
}
