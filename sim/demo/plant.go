package demo

import (
	"math"
	"sync"

	"tidegate/sim/modbussim"
)

// config takes the state directory, the poll period, the addresses of the boiler, the broker and the page, and its password.
const config = `gateway: {name: demo, state_dir: %q}
devices:
  boiler:
    modbus: {url: "tcp://%[3]s"}
    poll: %[2]v
    points:
      poll:     {holding: 0, type: uint32}
      temp:     {holding: 2, type: int16, scale: 0.1, unit: °C}
      pressure: {holding: 3, scale: 0.01, unit: bar}
      setpoint: {holding: 4, type: int16, scale: 0.1, unit: °C, writable: true, min: 5, max: 90}
rules:
  main:
    - compute: {temp_f: temp * 1.8 + 32}
    - alarm: {type: overheat, when: temp > 85, clear: temp < 80, severity: critical}
uplinks:
  cloud:
    mqtt: {url: "mqtt://%[4]s"}
history: {}
http: {listen: %[5]q, password: %[6]q, operate: true}
`

// boiler warms towards its setpoint by a step for each poll, and counts the polls.
type boiler struct {
	modbussim.Device

	mu    sync.Mutex
	polls int64
	temp  float64
}

func newBoiler() *boiler {
	b := &boiler{temp: 62}
	b.Set(4, 900)
	b.OnRead = b.step
	return b
}

func (b *boiler) step() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.polls++
	b.temp += (float64(b.Get(4))/10-b.temp)/4 + math.Sin(float64(b.polls))/5
	b.Set(0, uint16(b.polls>>16), uint16(b.polls), uint16(b.temp*10), uint16(80+b.temp*1.5))
}

func (b *boiler) count() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.polls
}
