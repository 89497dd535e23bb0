package update

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestAThingsBoardPackageIsDownloadedAndReportedOnce(t *testing.T) {
	t.Parallel()
	server := tbsim.New(tbsim.Options{Login: tbsim.Login{Username: "tok"}})
	listener := lab.Listen(t)
	go server.Serve(listener)
	s := newSite(t, fmt.Sprintf(`tb: {allow: [update], thingsboard: {url: "mqtt://%s", token: tok}}`, listener.Addr()), "")
	signed := func(version string) []byte {
		path := s.Release(version)
		return append(read(t, path+".minisig"), gzipped(t, read(t, path))...)
	}
	awaitStates := func(key, want string) {
		t.Helper()
		var got []string
		defer func() { t.Log(key, got) }()
		lab.Eventually(t, want, func() bool {
			got = nil
			series := server.Device("").Series[key]
			for _, at := range slices.Sorted(maps.Keys(series)) {
				got = append(got, series[at].(string))
			}
			return strings.Join(slices.Compact(got), " ") == want
		})
	}

	t.Log("a bad package, assigned while the gateway was away, fails and is not tried again")
	server.Assign(tbsim.Package{Kind: "sw", Title: "gateway", Version: "bad", Data: signed("1.1.0+crash")})
	s.Start()
	s.AwaitUpdate(packaged, "rolled_back")
	awaitStates("sw_state", "DOWNLOADING DOWNLOADED VERIFIED UPDATING FAILED")
	if reason := fmt.Sprint(server.Device("").Latest("sw_error")); !strings.Contains(reason, "ended during its trial") {
		t.Error(reason)
	}

	t.Log("a good one outlasts a hang-up")
	before := server.PackageBytes()
	good := signed(next)
	server.HangupAfter(before + len(good)/2)
	server.Assign(tbsim.Package{Kind: "fw", Title: "gateway", Version: "1.1", Data: good})
	s.AwaitUpdate(next, "accepted")
	awaitStates("fw_state", "DOWNLOADING DOWNLOADED VERIFIED UPDATING UPDATED")
	if sent := server.PackageBytes() - before; sent > len(good)+128<<10 {
		t.Errorf("the server sent %d bytes of %d", sent, len(good))
	}
	if title := server.Device("").Latest("current_fw_title"); title != "gateway" {
		t.Errorf("the title is %v", title)
	}
	if faults := server.Faults(); len(faults) > 0 {
		t.Errorf("the server found faults: %q", faults)
	}
}
