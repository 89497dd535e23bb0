package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// fenceHeader marks a message with no records and no positions, which a rename stores under the old name.
// A write that a session has under way then fails, and the session looks at its credentials before it tries again.
const fenceHeader = "Tidegate-Fence"

var errRenaming = errors.New("a rename is unfinished")

// Rename gives a gateway another name in the list and in its subjects. The gateway is not told, and need not be online.
// Its credentials, positions and entries go along. Its stored records stay under the old name.
// If Rename is cut short, it can be run again, and a hub finishes it when the gateway next connects.
func (f *Fleet) Rename(ctx context.Context, from, to string) error {
	if err := errors.Join(checkName(from), CheckNewName(to)); err != nil {
		return err
	}
	if from == to {
		return fmt.Errorf("%q is both the old name and the new", from)
	}
	c, err := f.credentials(ctx, from)
	if err != nil {
		return err
	}
	if c.Leaving != to {
		if err := f.beginRename(ctx, from, to, c); err != nil {
			return err
		}
	}
	return f.finishRename(ctx, from)
}

// beginRename reserves the new name, and then stops the gateway from connecting under the old.
func (f *Fleet) beginRename(ctx context.Context, from, to string, c credentials) error {
	if err := c.checkNotRenaming(from); err != nil {
		return err
	}
	listed, err := f.isListed(ctx, from, c)
	if err != nil {
		return err
	}
	if !listed {
		return notListed(from, c)
	}
	used, err := f.has(ctx, ofGateway(to))
	if err != nil {
		return err
	}
	err = Update(ctx, f, credentialsOf, to, func(c *credentials) error {
		if c.Arriving == from && !used {
			return nil
		}
		listed, err := f.isListed(ctx, to, *c)
		if err != nil {
			return err
		}
		if listed {
			return fmt.Errorf("there is a gateway %q already", to)
		}
		if used {
			return fmt.Errorf("the name %q has labels or variables of its own; `remove` deletes them", to)
		}
		if err := c.checkNotRenaming(to); err != nil {
			return err
		}
		c.Arriving = from
		return nil
	})
	if err != nil {
		return err
	}
	// If the gateway has had the new name before, the positions that it left there would hide the newer ones.
	// This also fails on a full stream, while the gateway can still connect.
	if err := f.fence(ctx, to); err != nil {
		return fmt.Errorf("stream %s: %w", DataStream, err)
	}
	return f.changeCredentials(ctx, from, func(c *credentials) error {
		c.Leaving = to
		c.RenameID = rand.Text()
		return nil
	})
}

// abandonRename frees a name that a rename has only reserved. It reports whether there was such a rename.
func (f *Fleet) abandonRename(ctx context.Context, to string) (abandoned bool, _ error) {
	err := Update(ctx, f, credentialsOf, to, func(c *credentials) error {
		if c.Arriving == "" {
			return ErrUnchanged
		}
		from, err := f.credentials(ctx, c.Arriving)
		if err != nil {
			return err
		}
		if from.Leaving == to {
			return ErrUnchanged
		}
		c.Arriving = ""
		return nil
	})
	return err == nil, UnlessUnchanged(err)
}

// finishRename moves a gateway that is leaving its name. The command and a hub may both be running it,
// and the gateway may be back before the slower has done, so no step overwrites what is newer.
func (f *Fleet) finishRename(ctx context.Context, from string) error {
	old, err := f.credentials(ctx, from)
	if err != nil || old.Leaving == "" {
		return err
	}
	to := old.Leaving
	if err := f.fence(ctx, from); err != nil {
		return err
	}
	if err := f.noteRename(ctx, from, old); err != nil {
		return err
	}
	if err := f.copyPositions(ctx, from, to); err != nil {
		return err
	}
	if err := f.copyEntries(ctx, from, to); err != nil {
		return err
	}
	if err := f.copyCredentials(ctx, from, to, old); err != nil {
		return err
	}
	if err := f.deleteEntries(ctx, from); err != nil {
		return err
	}
	return UnlessUnchanged(Update(ctx, f, credentialsOf, from, func(c *credentials) error {
		if c.Leaving != to {
			return ErrUnchanged
		}
		// RenamedTo is set already if the certificates for this name are those of a gateway that had it before.
		*c = credentials{Revoked: time.Now().UTC(), RenamedTo: cmp.Or(c.RenamedTo, to)}
		return nil
	}))
}

// fence moves all of a name's positions to its past, and makes sure that no session stores a record unnoticed after that.
func (f *Fleet) fence(ctx context.Context, gateway string) error {
	filter := Subject(gateway, "*")
	for {
		live, sequence, err := f.livePositions(ctx, gateway)
		if err != nil {
			return err
		}
		if err := f.addToPast(ctx, gateway, live); err != nil {
			return err
		}
		m := &nats.Msg{Subject: Subject(gateway, events), Header: positions{}.header(), Data: []byte("[]")}
		m.Header.Set(fenceHeader, "1")
		_, err = f.publishAfter(ctx, m, filter, sequence)
		if err == nil {
			break
		}
		if !overtaken(err) {
			return err
		}
	}
	return Update(ctx, f, presenceOf, gateway, func(p *presence) error {
		p.Session = ""
		p.Positions = nil
		return nil
	})
}

// copyEntries copies the gateway's entries and whereabouts, where the new name has none.
func (f *Fleet) copyEntries(ctx context.Context, from, to string) error {
	err := f.eachEntry(ctx, ofGateway(from), func(subject string, data []byte) error {
		kind := Kind(strings.TrimSuffix(subject, escape(from)))
		return create(ctx, f, kind.Subject(to), json.RawMessage(data))
	})
	if err != nil {
		return err
	}
	old, _, err := Read[presence](ctx, f, presenceOf, from)
	if err != nil {
		return err
	}
	if old.Online {
		old.Online = false
		old.Since = time.Now().UTC()
	}
	return UnlessUnchanged(Update(ctx, f, presenceOf, to, func(p *presence) error {
		if p.Hub != "" || old.Hub == "" {
			return ErrUnchanged
		}
		*p = old
		return nil
	}))
}

// copyCredentials gives the new name the credentials, and then points each token and certificate at it.
func (f *Fleet) copyCredentials(ctx context.Context, from, to string, old credentials) error {
	former := map[string]time.Time{from: old.Revoked}
	maps.Copy(former, old.Former)
	err := Update(ctx, f, credentialsOf, to, func(c *credentials) error {
		if c.Arriving != from {
			return ErrUnchanged
		}
		c.Arriving = ""
		c.Tokens = old.Tokens
		c.Former = maps.Clone(former)
		if c.RenamedTo == from { // it takes back a name that it has had
			c.RenamedTo = ""
			c.Revoked = former[to]
			delete(c.Former, to)
		}
		return nil
	})
	if UnlessUnchanged(err) != nil {
		return err
	}
	for _, token := range old.Tokens {
		err := Update(ctx, f, keyOf, token.Hash, func(k *key) error {
			k.Gateway = to
			return nil
		})
		if err != nil {
			return err
		}
	}
	return f.redirectCertificates(ctx, old.Former, from, to)
}

// redirectCertificates passes on the certificates for a gateway's former names. If to is empty, it revokes them.
func (f *Fleet) redirectCertificates(ctx context.Context, former map[string]time.Time, from, to string) error {
	for name := range former {
		err := Update(ctx, f, credentialsOf, name, func(c *credentials) error {
			if c.RenamedTo != from {
				return ErrUnchanged
			}
			c.RenamedTo = to
			c.Revoked = time.Now().UTC()
			return nil
		})
		if UnlessUnchanged(err) != nil {
			return err
		}
	}
	return nil
}
