package hub

import (
	"context"
	"fmt"
	"time"
)

// Remove revokes a gateway's credentials, takes it off the list, and deletes its entries. Its records and positions stay.
// So does the revocation, which also keeps an enrolment token from giving out the name.
func (f *Fleet) Remove(ctx context.Context, gateway string) error {
	if err := checkName(gateway); err != nil {
		return err
	}
	abandoned, err := f.abandonRename(ctx, gateway)
	if abandoned || err != nil {
		return err
	}
	hasEntries, err := f.has(ctx, ofGateway(gateway))
	if err != nil {
		return err
	}
	var former map[string]time.Time
	err = f.changeCredentials(ctx, gateway, func(c *credentials) error {
		listed, err := f.isListed(ctx, gateway, *c)
		if err != nil {
			return err
		}
		if !listed && !hasEntries {
			return notListed(gateway, *c)
		}
		c.revokeAll()
		former = c.Former
		return nil
	})
	if err != nil {
		return err
	}
	if err := f.redirectCertificates(ctx, former, gateway, ""); err != nil {
		return err
	}
	return f.deleteEntries(ctx, gateway)
}

// deleteEntries leaves of a gateway only its credentials and positions.
func (f *Fleet) deleteEntries(ctx context.Context, gateway string) error {
	if err := f.purge(ctx, ofGateway(gateway)); err != nil {
		return err
	}
	live, _, err := f.livePositions(ctx, gateway)
	if err != nil {
		return err
	}
	return Update(ctx, f, presenceOf, gateway, func(p *presence) error {
		*p = presence{Positions: live}
		return nil
	})
}

// Forget takes a gateway that has been revoked off the list. Its records, its positions and the revocation stay.
func (f *Fleet) Forget(ctx context.Context, gateway string) error {
	if err := checkName(gateway); err != nil {
		return err
	}
	c, err := f.credentials(ctx, gateway)
	if err != nil {
		return err
	}
	return Update(ctx, f, presenceOf, gateway, func(p *presence) error {
		switch {
		case len(c.Tokens) > 0 || p.Hub != "" && c.Revoked.IsZero():
			return fmt.Errorf("%q may still connect; run `token revoke` for it first", gateway)
		case p.Hub == "":
			return notListed(gateway, c)
		}
		p.Whereabouts = Whereabouts{}
		return nil
	})
}
