package config

import (
	"crypto/rand"
	"strings"
	"testing"

	"aead.dev/minisign"
)

func newUpdateKey() string {
	public, _, _ := minisign.GenerateKey(rand.Reader)
	return public.String()
}

func (s *site) wantUpdateKey(want string) {
	s.t.Helper()
	keys, err := UpdateKeys(s.path("tidegate.yaml"))
	s.must(err)
	if len(keys) != 1 || keys[0].String() != want {
		s.t.Errorf("the keys are %v, want %s", keys, want)
	}
}

func TestOnlyTheLocalFileSetsUpdateKeys(t *testing.T) {
	own := newUpdateKey()
	other := newUpdateKey()
	section := func(keys string) string { return "update: {keys: [" + keys + "]}\n" }
	off := newSite(t)
	on := newSite(t, "tidegate.yaml", siteConfig+section(own))
	for name, c := range map[string]struct {
		site   *site
		change Change
	}{
		"turning updates on": {off, Change{YAML: new(siteConfig + section(other))}},
		"another key":        {on, Change{YAML: new(siteConfig + section(other))}},
		"a further key":      {on, Change{YAML: new(siteConfig + section(own+", "+other))}},
		"no key":             {on, Change{YAML: new(siteConfig + section(""))}},
		"a variable":         {on, Change{YAML: new(siteConfig + section(`"${KEY}"`)), Secrets: map[string]string{"KEY": own}}},
		"an include": {on, Change{
			YAML:  new(siteConfig + "include: [more.yaml]\n"),
			Files: map[string]string{"more.yaml": section(other)},
		}},
	} {
		if _, err := c.site.Check(c.change); err == nil || !strings.Contains(err.Error(), "update") {
			t.Errorf("%s gave %v", name, err)
		}
	}

	t.Log("a config that is fetched and sent back is taken, and one without the section leaves updates on")
	on.accept(on.replacing("holding: 0", "holding: 1"))
	on.accept(Change{YAML: new(siteConfig)})
	on.start(nil)
	if !on.IsRemote() || len(on.Running().updateKeys()) != 1 {
		t.Error("updates have been turned off")
	}
	on.must(CheckInForce(on.path("tidegate.yaml")))
}

func TestUpdateKeysCannotComeFromAVariable(t *testing.T) {
	t.Setenv("KEY", newUpdateKey())
	_, err := Parse("tidegate.yaml", []byte(`update: {keys: ["${KEY}"]}`), Whole)
	if err == nil || !strings.Contains(err.Error(), "write the key itself") {
		t.Error(err)
	}
}

func TestGoingBackToAnEarlierConfigBringsNoOldKeyBack(t *testing.T) {
	old := newUpdateKey()
	present := newUpdateKey()
	s := newSite(t, "tidegate.yaml", siteConfig+"update: {keys: ["+old+"]}\n")
	s.edit(old, present)
	s.start(errDying)
	s.wantNotice(RolledBack)
	s.wantUpdateKey(present)
}
