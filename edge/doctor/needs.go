package doctor

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"tidegate/drivers"
	"tidegate/edge/config"
	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/hint"
	"tidegate/internal/order"
)

// neededFile is a device node, and the first device or service that needs it.
type neededFile struct {
	drivers.File
	device string
}

// needsOf asks each device's driver what it needs, and lists each file and check once.
func needsOf(devices []config.Device) (files []neededFile, checks []drivers.Check) {
	paths := map[string]int{}
	subjects := map[string]bool{}
	for _, d := range devices {
		needs := d.Needs()
		for _, file := range needs.Files {
			if i, known := paths[file.Path]; !known {
				paths[file.Path] = len(files)
				files = append(files, neededFile{file, d.Name})
			} else if file.Serial != nil && file.Serial.FullUART {
				files[i].Serial = file.Serial
			}
		}
		for _, check := range needs.Checks {
			if !subjects[check.Subject] {
				subjects[check.Subject] = true
				checks = append(checks, check)
			}
		}
	}
	order.Sort(files, func(a, b neededFile) int { return cmp.Compare(a.Path, b.Path) })
	return files, checks
}

// filesOfServices lists the device nodes that services open. The config lets no device share one.
func filesOfServices(services []service.Configured) (files []neededFile) {
	for _, s := range services {
		if user, ok := s.Spec.(service.UsesFiles); ok {
			for _, file := range user.Files() {
				files = append(files, neededFile{file, s.Key})
			}
		}
	}
	return files
}

// driverChecks runs the drivers' own checks side by side.
func (r *Report) driverChecks(ctx context.Context, checks []drivers.Check) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reports := make([]Report, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			found, err := check.Run(ctx)
			if err == nil {
				reports[i].add(status.OK, check.Subject, "", "%s", found)
				return
			}
			cause, advice := hint.ForDevice(err)
			reports[i].add(status.Fault, check.Subject, advice, "%s", cause)
		})
	}
	running.Wait()
	*r = append(*r, slices.Concat(reports...)...)
}
