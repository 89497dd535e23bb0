//go:build !slim

package ruletest

import "testing"

func TestRulesTakeAndReleaseAPriority(t *testing.T) {
	c := parseConfig(t, `
devices:
  ahu:
    bacnet: {url: "udp://192.0.2.1", device: 1}
    poll: 1m
    points:
      demand: {object: "analog-input:1"}
      fan:    {object: "binary-output:1", writable: true, priority: 10}
      auto:   {releases: fan, writable: true}
  room:
    bacnet: {url: "udp://192.0.2.2", device: 2}
    points:
      demand: {object: "analog-input:1"}
rules:
  main:
    - filter: demand > 0
      next: {"false": release}
    - write: {device: ahu, point: fan, value: true, renew: 20s}
  release:
    - write: {device: ahu, point: auto, value: true}`)
	const take, release = "expect: {writes: [{point: fan}]}", "expect: {writes: [{point: auto}]}"
	for name, steps := range map[string]string{
		"each undoes the other, also between two polls": `
  - {device: ahu, values: {demand: 0, fan: false, auto: true}}
  - {after: 1s, values: {demand: 1}, ` + take + `}
  - {after: 1s, values: {demand: 0}, ` + release + `}
  - {after: 1s, values: {demand: 0}}
  - {after: 1s, values: {demand: 1}, ` + take + `}
  - {after: 1s, values: {demand: 0}, ` + release + `}`,
		"a value that is another writer's is written, once": `
  - {device: ahu, values: {demand: 1, fan: true, auto: true}, ` + take + `}
  - {after: 1s, values: {demand: 1, fan: true, auto: false}}
  - {after: 1s, values: {demand: 0, fan: true, auto: false}, ` + release + `}
  - {after: 1s, values: {demand: 1, fan: true, auto: true}, ` + take + `}`,
		"a release is not taken for the write that has just failed": `
  - {device: ahu, writes: unknown, values: {demand: 1, auto: true}, expect: {writes: [{point: fan}], failures: [{}]}}
  - {writes: ok, values: {demand: 0}, ` + release + `}`,
		"a release ends the renewal": `
  - {device: ahu, values: {demand: 1}, ` + take + `}
  - {after: 1s, device: room, values: {demand: 0}, ` + release + `}
  - {after: 1m}`,
	} {
		if differences := report(t, c, "t.yaml", "tests:\n- name: t\n  steps:"+steps); differences != "" {
			t.Errorf("%s: %s", name, differences)
		}
	}
}
