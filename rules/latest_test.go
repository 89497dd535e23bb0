package rules

import "testing"

func TestAComputedValueGoesWithItsRule(t *testing.T) {
	l := newLife(mustCompile(t, "main: [{compute: {twice: n * 2, more: n + 1}}]", polled("a")))
	l.read("a", 5, 0)
	l.reload(mustCompile(t, "main: [{compute: {more: n + 2}}]", polled("a")))
	made, _ := l.Made("a")
	if v := made.Get("twice").Value; v.Good() {
		t.Errorf("the value of a removed rule is still %v", v)
	}
	expect(t, made.Get("more").Value.String(), "6")
	expect(t, made.Get("n").Value.String(), "5")
}
