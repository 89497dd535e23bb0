package drivers

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"
)

// LeftOut stands in for a driver that the slim build lacks. It refuses the driver's devices, and scans of its schemes.
func LeftOut(name string, schemes ...string) Driver {
	err := fmt.Errorf("this is the slim build of tidegate, which has no `%s` driver; install the full build", name)
	driver := Driver{Name: name, Settings: struct{}{}}
	driver.Parse = func(d *Declaration) Spec {
		d.Settings.Errorf("%v", err)
		return nil
	}
	if len(schemes) > 0 {
		refuse := func(context.Context, ScanRequest) error { return err }
		driver.Scan = &Scanner{
			Schemes: schemes,
			Summary: "Only in the full build",
			Flags: func(*pflag.FlagSet) ScanFunc {
				return refuse
			},
		}
	}
	return driver
}
