//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkSNMP polls snmpd each second. Telegraf reads the objects as single fields, and as a table's column in bulk.
func BenchmarkSNMP(b *testing.B) {
	const points = 50
	const column = "1.3.6.1.4.1.8072.9999.1"
	objects := lines(points, func(i int) string { return fmt.Sprintf("override .%s.%d integer 7654321", column, i+1) })
	for _, devices := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", devices, points), func(b *testing.B) {
			agent := lab.NewSNMPD(b).Start(objects).Address
			point := func(i int) string { return fmt.Sprintf("oid: %s.%d", column, i+1) }
			device := func(int) string { return fmt.Sprintf("snmp: {url: 'udp://%s', community: lab}", agent) }
			input := fmt.Sprintf("[[inputs.snmp]]\nagents = ['udp://%s']\ncommunity = 'lab'\npath = []\nmax_repetitions = 25\n", agent)
			fields := lines(points, func(i int) string {
				return fmt.Sprintf("[[inputs.snmp.field]]\nname = 'p%d'\noid = '.%s.%d'", i, column, i+1)
			})
			table := "[[inputs.snmp.table]]\nname = 't'\nindex_as_tag = true\n" +
				"[[inputs.snmp.table.field]]\nname = 'p'\noid = '." + column + "'\n"
			contest{
				config: sameDevices(time.Second, points, point, devices, device),
				telegraf: map[string]string{
					"telegraf-fields": strings.Repeat(input+fields, devices),
					"telegraf-table":  strings.Repeat(input+table, devices),
				},
				poll:          time.Second,
				mark:          ":7654321",
				valuesPerMark: 1,
			}.run(b)
		})
	}
}
