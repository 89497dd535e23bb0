package drivers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/drivers/serial"
	"tidegate/internal/conf"
)

func TestAPortHasOneDriverAndOneName(t *testing.T) {
	port := t.TempDir()
	alias := filepath.Join(t.TempDir(), "by-id")
	if err := os.Symlink(port, alias); err != nil {
		t.Fatal(err)
	}
	meter := func(port string) string {
		return fmt.Sprintf("{modbus: {url: 'rtu://%s'}, points: {n: {holding: 0}}}", port)
	}
	sensor := func(port string) string {
		return fmt.Sprintf("{serial: {port: %s, request: R}, points: {n: {}}}", port)
	}
	for _, c := range []struct{ a, b, want string }{
		{meter(port), meter(port), "<nil>"},
		{sensor(port), sensor(port), "<nil>"},
		{meter(port), sensor("/dev/other"), "<nil>"},
		{sensor(port), sensor(alias), "give both the same name"},
		{meter("/dev/absent"), sensor("/dev/absent"), "`a` uses /dev/absent too, for `modbus`"},
		{sensor(alias), meter(port), "a port has one driver"},
	} {
		doc := conf.Parse("test.yaml", fmt.Appendf(nil, "{a: %s, b: %s}", c.a, c.b))
		memos := drivers.Memos{}
		for _, e := range doc.Root().Entries() {
			for _, driver := range []drivers.Driver{modbus.Driver, serial.Driver} {
				if settings := e.Value.Get(driver.Name); settings.Present() {
					driver.Parse(&drivers.Declaration{
						Name:     e.Name,
						At:       e.Key,
						Settings: settings,
						Points:   e.Value.Get("points"),
						Memos:    memos,
					})
				}
			}
		}
		if got := fmt.Sprint(doc.Err()); !strings.Contains(got, c.want) {
			t.Errorf("%s and %s: got %s, want %s", c.a, c.b, got, c.want)
		}
	}
}
