package drivers

import "context"

// Terms is what the command path tells a driver about a write, in the write's context.
type Terms struct {
	// ByRule says that a rule asks for the write, as it may do all day.
	ByRule bool
	// Check, if set, says why the write may not be made at this moment. It does not wait. Expired calls
	// it, and a driver that repeats a write by itself must keep the Terms for the context of each repeat.
	Check func() error
}

type termsKey struct{}

// WithTerms returns the context for a write.
func WithTerms(ctx context.Context, terms Terms) context.Context {
	return context.WithValue(ctx, termsKey{}, terms)
}

// TermsOf returns the terms of a write, which are zero if it has none.
func TermsOf(ctx context.Context) Terms {
	terms, _ := ctx.Value(termsKey{}).(Terms)
	return terms
}
