package hub

import (
	"context"
	"fmt"
)

// Forget takes a gateway that has been revoked off the list. Its records, its positions and the revocation stay.
func (f *Fleet) Forget(ctx context.Context, gateway string) error {
	if err := checkName(gateway); err != nil {
		return err
	}
	c, _, err := read[credentials](ctx, f, credentialsOf+escape(gateway))
	if err != nil {
		return err
	}
	return update(ctx, f, presenceOf+escape(gateway), func(p *presence) error {
		switch {
		case len(c.Tokens) > 0 || p.Hub != "" && c.Revoked.IsZero():
			return fmt.Errorf("%q may still connect; run `token revoke` for it first", gateway)
		case p.Hub == "":
			return fmt.Errorf("%q is not in the list of gateways", gateway)
		}
		p.Whereabouts = Whereabouts{}
		return nil
	})
}
