package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Applicant is a gateway that has asked to join.
type Applicant struct {
	Request
	// NameTaken says that a gateway in the list has the name that it asks for.
	NameTaken bool `json:"name_taken"`
	// ApprovedAs is empty until it has been approved.
	ApprovedAs string `json:"approved_as,omitempty"`
	// Revoked says that its key has been revoked since, as it is when a gateway is removed or replaced.
	Revoked bool `json:"revoked,omitempty"`
	keyHash string
}

// Waits reports whether it has been neither approved nor rejected.
func (a Applicant) Waits() bool { return a.ApprovedAs == "" && !a.Rejected }

// Applicants lists every gateway that has asked to join, in the order that they asked.
func (f *Fleet) Applicants(ctx context.Context) ([]Applicant, error) {
	keys, err := List[key](ctx, f, keyOf)
	if err != nil {
		return nil, err
	}
	gateways, err := f.Gateways(ctx)
	if err != nil {
		return nil, err
	}
	valid, err := List[credentials](ctx, f, credentialsOf)
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, g := range gateways {
		taken[g.Name] = true
	}
	applicants := []Applicant{}
	for keyHash, k := range keys {
		if k.Request == nil {
			continue
		}
		applicants = append(applicants, Applicant{
			Request:    *k.Request,
			NameTaken:  taken[k.Request.Name],
			ApprovedAs: k.Gateway,
			Revoked:    k.Gateway != "" && !valid[k.Gateway].holds(keyHash),
			keyHash:    keyHash,
		})
	}
	slices.SortFunc(applicants, func(a, b Applicant) int { return a.Asked.Compare(b.Asked) })
	return applicants, nil
}

// CountWaiting says how many applicants wait. It decodes only what it needs, since each enrolled gateway has an entry.
func (f *Fleet) CountWaiting(ctx context.Context) (count int, _ error) {
	type stateOnly struct {
		Gateway string
		Request *struct{ Rejected bool }
	}
	keys, err := List[stateOnly](ctx, f, keyOf)
	for _, k := range keys {
		if k.Gateway == "" && k.Request != nil && !k.Request.Rejected {
			count++
		}
	}
	return count, err
}

// Approve admits an applicant under a name. If a gateway in the list has that name, it fails unless replace is set.
// The applicant then becomes that gateway, whose other credentials are revoked.
func (f *Fleet) Approve(ctx context.Context, a Applicant, name string, replace bool) error {
	if err := checkName(name); err != nil {
		return err
	}
	k, _, err := Read[key](ctx, f, keyOf, a.keyHash)
	if err != nil {
		return err
	}
	if k.Gateway != "" {
		c, err := f.credentials(ctx, k.Gateway)
		if err != nil {
			return err
		}
		if c.holds(a.keyHash) && k.Gateway != name {
			return fmt.Errorf("request %s has been approved as %q; `rename` gives that another name", a.ID, k.Gateway)
		}
	}
	err = f.addKey(ctx, name, a.keyHash, func(c *credentials) error {
		listed, err := f.isListed(ctx, name, *c)
		switch {
		case err != nil:
			return err
		case replace && !listed:
			return fmt.Errorf("there is no gateway %q to replace", name)
		case replace:
			c.revokeAll()
		case listed && (k.Gateway != name || len(c.Tokens) > 0):
			return fmt.Errorf("there is a gateway %q already; give request %s another name with --as, "+
				"or let it take that gateway's place with --replace", name, a.ID)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.finishApproval(ctx, a.keyHash, k, name)
}

// Reject turns an applicant away, until it is approved after all.
func (f *Fleet) Reject(ctx context.Context, a Applicant) error {
	return Update(ctx, f, keyOf, a.keyHash, func(k *key) error {
		if k.Request == nil {
			return errors.New("there is no such request")
		}
		if k.Gateway != "" {
			return fmt.Errorf("request %s has been approved as %q; `remove` takes that out of the fleet", a.ID, k.Gateway)
		}
		k.Automatic = false
		k.Request.Rejected = true
		return nil
	})
}
