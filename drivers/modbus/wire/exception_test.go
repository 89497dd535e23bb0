package wire

import "testing"

func TestAnExceptionsAdviceIsSetOffFromItsMeaning(t *testing.T) {
	const want = "exception 10 (the converter has no path to this unit; check `unit` and the converter's routing)"
	if got := NoPath.Error(); got != want {
		t.Errorf("got %q", got)
	}
}
