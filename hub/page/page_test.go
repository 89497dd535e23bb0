package page

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"tidegate/hub"
	"tidegate/hub/overview"
	"tidegate/hub/rollout"
	"tidegate/internal/health"
)

func gateway(name, region string, verdict health.Verdict, problem string) hub.Gateway {
	report := health.Report{Verdict: verdict, Problem: problem, ConfigVersion: "0badcafe"}
	return hub.Gateway{
		Name:        name,
		Labels:      hub.Labels{"region": region},
		Whereabouts: hub.Whereabouts{Online: true, Hub: "h", Version: "v0.7.1"},
		Health:      &hub.Health{Current: true, Report: report},
	}
}

func get(fleet *overview.Fleet, err error, query string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	read := func(context.Context) (*overview.Fleet, error) { return fleet, err }
	Handler(read).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/view.json?"+query, nil))
	return answer
}

func ask(t *testing.T, fleet *overview.Fleet, query string) (v view, names string) {
	t.Helper()
	if err := json.Unmarshal(get(fleet, nil, query).Body.Bytes(), &v); err != nil {
		t.Fatal(err)
	}
	for _, g := range v.Gateways {
		names += " " + g.Name
	}
	return v, strings.TrimSpace(names)
}

func smallFleet() *overview.Fleet {
	gone := gateway("gone", "south", health.Fault, "Device chiller is offline")
	gone.Online = false
	gone.Health.Current = false
	edited := gateway("Ørsted", "south", health.OK, "")
	edited.Version = "v0.8.0"
	edited.Health.ConfigVersion = "12345678"
	return overview.Join(time.Now(), []hub.Gateway{
		gateway("Kühlhaus-7", "north", health.OK, ""),
		gone,
		gateway("plant-1", "north", health.Warning, "The clock is not set"),
		gateway("plant-2", "south", health.Fault, "Device chiller is offline"),
		edited,
	}, rollout.Overview{Sites: map[string]rollout.Standing{
		"Ørsted":  {State: "drift", Config: 3},
		"plant-1": {State: "current", Config: 2, Software: 3},
	}})
}

func TestSearchFindsWhatPeopleType(t *testing.T) {
	for typed, want := range map[string]string{
		"":                     "plant-2 gone plant-1 Ørsted Kühlhaus-7",
		"7 KUHL":               "Kühlhaus-7",
		"kuehl":                "Kühlhaus-7",
		"Ku\u0308hl":           "Kühlhaus-7",
		"orsted":               "Ørsted",
		"7":                    "Kühlhaus-7",
		"north":                "plant-1 Kühlhaus-7",
		"plant region!=north,": "plant-2",
		"chiller":              "plant-2",
		"0.8":                  "Ørsted",
		"1234":                 "Ørsted",
		"drift":                "Ørsted",
		"nothing":              "",
	} {
		if _, got := ask(t, smallFleet(), "q="+url.QueryEscape(typed)); got != want {
			t.Errorf("%q finds %q, want %q", typed, got, want)
		}
	}
	for _, typed := range []string{"region=", strings.Repeat("x", maxSearch+1)} {
		if v, got := ask(t, smallFleet(), "q="+url.QueryEscape(typed)); v.SearchError == "" || got != "" {
			t.Errorf("%q finds %q, with the error %q", typed, got, v.SearchError)
		}
	}
}

func TestFiltersNarrowTheListButNotTheDetail(t *testing.T) {
	for query, want := range map[string]string{
		"show=offline":           "gone",
		"show=drift":             "Ørsted",
		"show=ok&q=north":        "Kühlhaus-7",
		"rollout=3":              "plant-1 Ørsted",
		"rollout=3&show=warning": "plant-1",
	} {
		v, got := ask(t, smallFleet(), query+"&gateway=plant-2")
		if got != want || v.Detail.Name != "plant-2" || v.Fleet[all] != 5 {
			t.Errorf("%s lists %q of %v, and opens %v", query, got, v.Fleet, v.Detail)
		}
	}
}

func TestPagesListEachGatewayOnce(t *testing.T) {
	var list []hub.Gateway
	for i := range 2*pageRows + 1 {
		list = append(list, gateway(fmt.Sprint("g", i), "north", []health.Verdict{health.OK, health.Fault}[i%2], ""))
	}
	fleet := overview.Join(time.Now(), list, rollout.Overview{})
	seen := map[string]bool{}
	for _, page := range []string{"0", "1", "2147483647"} {
		v, _ := ask(t, fleet, "page="+page)
		for _, g := range v.Gateways {
			if seen[g.Name] || (g.Status == overview.Fault) != (page == "0") {
				t.Errorf("%s is on page %s", g.Name, page)
			}
			seen[g.Name] = true
		}
	}
	if len(seen) != len(list) {
		t.Errorf("%d of %d were listed", len(seen), len(list))
	}
}

func TestAViewThatCannotBeMadeSaysWhy(t *testing.T) {
	for query, want := range map[string]string{"page=-1": "`page`", "rollout=x": "`rollout`", "show=bad": "`show`"} {
		if answer := get(smallFleet(), nil, query); answer.Code != 400 || !strings.Contains(answer.Body.String(), want) {
			t.Errorf("%s: %d %s", query, answer.Code, answer.Body)
		}
	}
	answer := get(nil, errors.New("no leader"), "")
	if answer.Code != 503 || !strings.Contains(answer.Body.String(), "no leader") {
		t.Errorf("%d %s", answer.Code, answer.Body)
	}
}
