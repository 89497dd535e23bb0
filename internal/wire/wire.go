// Package wire turns messages into the blocks of the tidegate.v1 protocol, and
// back. proto/tidegate/v1/uplink.proto defines them.
package wire

import (
	"tidegate/internal/message"
	pb "tidegate/internal/wire/tidegatev1"
)

// The protocol's limits.
const (
	MaxRecords = 1 << 14 // in a block
	MaxCells   = 1 << 18 // in a block
	maxState   = 8 << 20 // a stream's schemas and series, by schemaCost and seriesCost
	maxSeq     = 1<<53 - 1
)

// lanes sends alarm events as high. Their epoch keeps them apart from the rest of that lane.
var lanes = [...]pb.Lane{
	message.Normal: pb.Lane_LANE_NORMAL,
	message.High:   pb.Lane_LANE_HIGH,
	message.Alarm:  pb.Lane_LANE_HIGH,
}

func schemaCost(s *pb.Schema) int {
	cost := len(s.Type) + 64
	for _, name := range s.Names {
		cost += len(name) + 64
	}
	return cost
}

func seriesCost(s *pb.Series, columns int) int { return len(s.Device) + 64 + 8*columns }
