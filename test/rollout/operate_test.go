package rollout

import (
	"slices"
	"strings"
	"testing"

	"tidegate/hub/rollout"
	"tidegate/test/lab"
)

func TestLocalEditIsDriftAndUndoRestoresTheRest(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2)
	edited := f.sites[0]
	kept := f.sites[1]
	f.must("label", "--select", "all", "tier=main")
	template := f.template(withRule("site: <% number %>"))
	f.must("rollout", "start", "--select", "tier=main", "--template", template, "--stages", "100%", "--trial", roomy)
	f.awaitState(1, rollout.Done, 2)

	edited.editLocally(t)
	late := f.addSite()
	before := late.config(t)
	f.importVariables(late)
	f.must("label", late.name, "tier=main")
	detail := f.await(1, "drift", func(d rollout.Detail) bool { return d.Drifted == 1 && d.Done == 2 })
	wantText(t, detail.Sites[edited.name].Reason, "local file")
	wantText(t, late.config(t), "site: 102")

	// The same template again concerns only the site whose variable has changed.
	f.must("vars", "set", late.name, "number=7")
	wantText(t, f.must("rollout", "show", "1"), "its variables have changed")
	wantText(t, f.must("rollout", "start", "--select", "all", "--template", template, "--dry-run"),
		edited.name+": is left out, as it runs its local file", kept.name+": no change", "-      site: 102", "+      site: 7")
	f.mustFail("needs --overwrite-drift", "rollout", "retry", edited.name)

	f.must("rollout", "undo", "1")
	f.await(1, "the undo", func(d rollout.Detail) bool { return d.State == rollout.Undone && d.Total == 0 })
	for _, s := range f.sites {
		if v := s.versions(t); v.Config != "local" || v.Tag != "" {
			t.Errorf("%s runs %+v", s.name, v)
		}
	}
	if after := late.config(t); after != before {
		t.Errorf("the config was\n%s\nand after the undo is\n%s", before, after)
	}
	wantText(t, edited.config(t), "normal: 5000")
	f.mustFail("has been undone", "rollout", "resume", "1")
	f.mustFail("there is no roll-out 9", "rollout", "pause", "9")
}

func TestUndoBringsBackTheEarlierVersion(t *testing.T) {
	slow(t)
	t.Parallel()
	f := startFleet(t, 1)
	f.publish("1.1.0+works")
	start := []string{"rollout", "start", "--select", "all", "--software", "1.1.0+works", "--trial", roomy}
	wantText(t, f.must(append(start, "--dry-run")...), "1.0.0+works to 1.1.0+works", "for an undo, the hub needs")
	f.must(start...)
	f.awaitState(1, rollout.Done, 1)
	f.must("rollout", "pause", "1")
	f.must("rollout", "resume", "1")
	f.publish(lab.PackagedVersion)
	f.must("rollout", "undo", "1")
	detail := f.await(1, "the undo", func(d rollout.Detail) bool { return d.Total == d.Failed })
	if v := f.sites[0].versions(t); v.Version != lab.PackagedVersion || detail.Failed > 0 {
		t.Errorf("the gateway runs %s, with the update %+v: %v", v.Version, v.Update, detail.Sites)
	}
}

func TestDryRunChecksEverySiteAndNoSecretIsEverShown(t *testing.T) {
	t.Parallel()
	secrets := []string{"written-in-a-comment", "written-in-the-template", `s3cret, with: "all" ${OF} #this`, "in-a-url"}
	f := startFleet(t, 2)
	online := f.sites[0]
	offline := f.sites[1]
	offline.cut(true)
	f.awaitOnline(1)
	text := siteTemplate + `  cloud:
    mqtt: {url: "mqtt://` + lab.FreeAddress(t) + `", username: <% gateway %>, password: <% login %>}
  archive:
    http: {url: "http://127.0.0.1:1/?key=<% key %>", headers: {X-Key: written-in-the-template}}
queue: {high: <% number %>}
`
	start := func(text string, more ...string) []string {
		return append([]string{"rollout", "start", "--select", "all", "--template", f.template(text)}, more...)
	}
	f.mustFail("it has no variable `key`, `login`", start(text)...)
	f.must("vars", "set", "--select", "all", "login="+secrets[2], "key="+secrets[3])
	f.mustFail("must be NAME=VALUE", "vars", "set", online.name, secrets[2])

	wantText(t, f.must(start(text, "--dry-run")...), "2 selected: 2 to change", "+  high: 100", "+  high: 101",
		"+      username: "+online.name, "+      password: (secret uplinks.cloud.mqtt.password)", "it is offline")
	for _, s := range f.sites {
		f.must("vars", "set", s.name, "number=many")
		f.mustFail(s.name+": has a problem\n    site.yaml:12:15: ", start(text)...)
		f.must("vars", "set", s.name, "number=100")
	}
	f.mustFail("site.yaml:11:", start(strings.Replace(text, "http://127", "htp:/127", 1), "--dry-run")...)
	f.mustFail("site.yaml:11:", start(strings.Replace(text, "headers:", "heders:", 1), "--dry-run")...)
	if list := f.must("rollout", "list", "--json"); list != "[]\n" || online.versions(t).Tried.Tag != "" {
		t.Fatalf("a check has changed something: %s", list)
	}

	// This one fails its trial, so that a reason is stored and logged too.
	bad := strings.Replace(text, "<% pump %>", "tcp://"+lab.FreeAddress(t), 1)
	f.mustFail("roll-out 1 is halted", start(bad, "--trial", doomed, "--wait")...)
	wantText(t, f.must("rollout", "show", "1", "--json"), "it rolled back")
	wantText(t, f.must("vars", "list", "--select", "all"), "(hidden)", online.variables["meter"])
	f.must("gateways", "--json")
	lab.Eventually(t, "the halt to be audited", func() bool { return slices.Contains(f.audit(), "rollout halt") })
	said := f.said.String() + f.hubs[0].Output() + f.hubs[1].Output() + online.Output()
	for _, secret := range append(secrets, "s3cret") {
		if i := strings.Index(said, secret); i >= 0 {
			t.Errorf("a secret is shown: %s", said[max(0, i-200):min(len(said), i+200)])
		}
	}
}
