package config

import "tidegate/drivers"

// What a running device takes, as measured with Modbus on 64-bit machines.
const (
	deviceBytes = 12 << 10
	pointBytes  = 120 // for its readings and what rules know of it, on each device
	layoutBytes = 440 // for a point's settings, which devices of one profile share
)

// deviceSizes estimates the memory of devices. It holds the lists of points that it has seen.
type deviceSizes map[*drivers.Point]bool

func (seen deviceSizes) of(spec drivers.Spec) int64 {
	if spec == nil {
		return 0
	}
	points, _ := spec.Points()
	bytes := deviceBytes + len(points)*pointBytes
	if len(points) > 0 && !seen[&points[0]] {
		seen[&points[0]] = true
		bytes += len(points) * layoutBytes
	}
	return int64(bytes)
}
