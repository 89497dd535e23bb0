package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"tidegate/test/lab"
)

func TestTheFirstReleasesConfigsPassCheckAndTheirRuleTests(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/first-release.txtar")
	lab.Must(t, err)
	dir := t.TempDir()
	lab.Must(t, txtar.Write(archive, dir))
	certificate, key := lab.NewAuthority(t).Issue("page")
	lab.Must(t, os.Rename(certificate, filepath.Join(dir, "page.crt")))
	lab.Must(t, os.Rename(key, filepath.Join(dir, "page.key")))
	tidegate := func(args ...string) string {
		cmd := exec.Command(lab.Build(t, "tidegate"), args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "MQTT_PASSWORD=a-long-secret", "HTTP_PASSWORD=a-long-secret")
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%v: %v\n%s", args, err, output)
		}
		return string(output)
	}

	checked := slices.Collect(strings.Lines(string(archive.Files[0].Data)))
	for _, file := range archive.Files[1:] {
		if recipe, isTest := strings.CutSuffix(file.Name, ".test.yaml"); isTest {
			tidegate("-c", recipe+".yaml", "rules", "test", file.Name)
		} else if output := tidegate("-c", file.Name, "check"); !slices.Contains(checked, output) {
			t.Errorf("the first release did not say: %s", output)
		}
	}
}
