//go:build soak

package soak

import (
	"fmt"
	"strings"
)

// config has every driver, uplink and service. The devices with a point `n` count and suffer no faults, so that each of
// their numbers must arrive. The others have `temp` and its complement `check`, or `rising` and a fixed `mark`.
// The GPIO chip, I2C bus and CAN interface do not exist, and are retried throughout.
const config = `
devices:
  counter: {modbus: {url: "$COUNTER", timeout: 1m}, poll: $FAST, points: {n: {holding: 0, type: uint32}}}
  scale:   {serial: {port: $SCALE, match: '^N=(?P<n>\d+)', frame: {start: 0x02, end: 0x03}}}
  bridge:  {serial: {port: "tcp://$BRIDGE", match: '^N=(?P<n>\d+)', frame: {start: 0x02, end: 0x03}}}
  room:    {mqtt: {url: "mqtt://$SITE_BROKER", topic: site/room}}
  boiler:
    modbus: {url: "tcp://$BOILER", timeout: 200ms}
    poll: 100ms
    points:
      temp:  {holding: 0}
      check: {holding: 1}
      pump:  {coil: 0, writable: true}
  meter:  {modbus: {url: "rtu://$BUS", unit: 1, timeout: 200ms}, poll: 200ms, points: {temp: {holding: 0}, check: {holding: 1}}}
  press:
    opcua: {url: "opc.tcp://$OPCUA", fingerprint: "$FINGERPRINT"}
    poll: $SLOW
    points: {rising: {path: Press/Serial}, mark: {path: Press/Count}}
  oven:
    opcua: {url: "opc.tcp://$OPCUA", fingerprint: "$FINGERPRINT", subscribe: true}
    poll: $SLOW
    points: {rising: {path: Press/Serial}, mark: {path: Oven/Speed}}
  ups:
    snmp:
      {url: "udp://$SNMP", version: 3, timeout: 500ms,
       username: op, auth: sha256, auth_password: labauthpass, privacy: aes, privacy_password: labprivpass}
    poll: $SLOW
    points: {rising: {oid: 1.3.6.1.2.1.11.1.0}, mark: {oid: $MARK_OID}}
  relay:
    http: {url: "http://$RELAY/status"}
    poll: $SLOW
    points: {rising: {json: requests}, mark: {json: "marks[1]"}}
  heat:
    mbus: {url: "tcp://$MBUS", address: 5}
    poll: 1s
    points: {rising: {record: energy_wh}, mark: {record: flow_temperature_c}}
  ahu:
    bacnet: {url: "udp://$BACNET", device: 1234, subscribe: true, timeout: 500ms}
    poll: $SLOW
    points: {rising: {object: "analog-input:1"}, mark: {object: "analog-input:2"}}
  station:
    variables: {}
    points: {rising: {initial: 0, writable: true}, mark: {initial: 42}}
  probes: {onewire: {dir: $PROBES}, poll: 1s}
  box:    {board: {}, poll: 2s}
  door:   {gpio: {chip: no-such-chip}, points: {open: {line: 1}}}
  chip:   {i2c: {bus: 250, address: 0x48}, points: {temp: {register: 0}}}
  genset: {can: {interface: no-such-can}, points: {volts: {id: 0x356, byte: 0, bits: 16}}}
rules:
  main:
    - compute: {config: "$RELOADS"}
      for: [box]
    - script: "msg.double = msg.n * 2; return {msg: msg};"
      for: [scale]
    - total: {point: n}
      for: [counter]
    - stale: {after: 2s}
      for: [boiler, meter]
    - alarm: {type: hot, when: temp > 900, clear: temp < 800}
      for: [boiler]
      next: {active: stop, cleared: [start, notify]}
    - window: {every: 5s, keep: true, points: {temp: [min, max, mean]}}
      for: [meter]
    - deadband: {by: 20, whole: true, points: [temp]}
      for: [boiler]
    - delay: 300ms
      for: [probes]
  stop:   [{write: {point: pump, value: false}}]
  start:  [{write: {point: pump, value: true}}]
  notify: [{http: {url: "$HOOK"}}]
uplinks:
  cloud: {mqtt: {url: "mqtt://$TO_CLOUD", keepalive: $KEEPALIVE}}
  tb:    {thingsboard: {url: "mqtt://$TO_TB", token: soak}}
  hub:   {grpc: {url: "grpcs://$TO_HUB", token: "$TOKEN", tls: {ca_file: "$CA"}}}
  web:   {http: {url: "http://$TO_WEB/ingest", linger: $SLOW}}
  scada: {sparkplug: {url: "mqtt://$TO_SCADA", group: plant, keepalive: $KEEPALIVE}}
  customer:
    mqtt:
      url: mqtt://$TO_CUSTOMER
      shape:
        topic: "acme/{{ $device }}"
        body: {id: "{{ $device }}", at: "{{ $ts }}", data: "{{ $values }}"}
        batch: true
        events: off
http: {listen: "127.0.0.1:0"}
history: {max_size: $HISTORY}
modbus_server:
  listen: $MODBUS_SERVER
  units:
    1: {points: [{device: station, point: rising, holding: 0, writable: true}]}
    $UNIT: {device: boiler}
    7: {device: meter}
update: {keys: ["$UPDATE_KEY"], trial: 20s}
`

// fill returns the config for a reload. settings are pairs of a name and its value. The parts
// change at different rates, so that a reload starts some of them again and leaves the others.
func fill(settings []string, reloads int) string {
	changing := []string{
		"$RELOADS", fmt.Sprint(reloads),
		"$FAST", fmt.Sprint(20+reloads%5, "ms"),
		"$SLOW", fmt.Sprint(200+reloads/3%5, "ms"),
		"$HISTORY", fmt.Sprint(256+reloads/4%2, "MiB"),
		"$UNIT", fmt.Sprint(2 + reloads/5%2),
		"$KEEPALIVE", fmt.Sprint(60+reloads/7, "s"),
	}
	return strings.NewReplacer(append(changing, settings...)...).Replace(config)
}
