package modbus

import (
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers/modbus/wire"
)

const (
	endOfModels = 0xFFFF
	maxModels   = 256
)

var (
	// sunSpecBases are where the marker may lie, the likeliest first.
	sunSpecBases  = []int{40000, 0, 50000}
	sunSpecMarker = []uint16{'S'<<8 | 'u', 'n'<<8 | 'S'}
)

// Model is the header of a SunSpec model that a unit has.
type Model struct {
	ID, Address uint16
	Length      uint16 // of what follows the header
}

// RegisterReader reads holding registers.
type RegisterReader func(address, count int) ([]uint16, error)

// LacksAddress reports whether err is a device's refusal to read so many registers, or those.
func LacksAddress(err error) bool {
	return errors.Is(err, wire.IllegalAddress) || errors.Is(err, wire.IllegalValue)
}

// FindSunSpec looks for the "SunS" marker at each base, and follows the chain of
// models from there. It returns at least one model or an error, or both if the chain breaks off.
func FindSunSpec(read RegisterReader) ([]Model, error) {
	var failure error
	answered := false
	for _, base := range sunSpecBases {
		marker, err := read(base, len(sunSpecMarker))
		if slices.Equal(marker, sunSpecMarker) {
			return followModels(read, base+len(marker))
		}
		if _, refused := refusal(err); refused || err == nil {
			answered = true
		} else if failure == nil {
			failure = err
		}
	}
	const lacking = "the unit has no SunSpec marker at holding 40000, 0 or 50000; " +
		"check --unit, and that SunSpec is turned on in the device"
	switch {
	case !answered:
		return nil, failure
	case failure != nil:
		return nil, fmt.Errorf("%s. One of those reads failed: %w", lacking, failure)
	}
	return nil, errors.New(lacking)
}

func followModels(read RegisterReader, address int) (models []Model, _ error) {
	for address+2 <= 1<<16 {
		header, err := read(address, 2)
		// Some devices end the chain with zeros, or with nothing.
		if LacksAddress(err) || err == nil && (header[0] == endOfModels || header[0] == 0) {
			break
		}
		if err != nil {
			return models, fmt.Errorf("the header at %d cannot be read: %w", address, err)
		}
		if len(models) == maxModels {
			return models, fmt.Errorf("the chain goes on past %d models", maxModels)
		}
		models = append(models, Model{ID: header[0], Address: uint16(address), Length: header[1]})
		address += 2 + int(header[1])
	}
	if len(models) == 0 {
		return nil, errors.New("no model follows the SunSpec marker")
	}
	return models, nil
}
