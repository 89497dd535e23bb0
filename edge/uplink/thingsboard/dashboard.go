package thingsboard

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/internal/metrics"
	"tidegate/internal/state"
	"tidegate/internal/version"
)

// dashboardVersion is the release of ThingsBoard's own gateway whose keys are
// sent. The dashboard chooses its forms by it.
const dashboardVersion = "3.8.3"

// dashboard counts what ThingsBoard's gateway dashboard shows.
type dashboard struct {
	sent, received, pulled atomic.Int64 // since the last report

	mu          sync.Mutex
	period, all map[string]*traffic // by device
	cpu         cpuTimes
	lastLine    string
	errors      int64
}

type traffic struct{ parcels, bytes, attributes, telemetry int64 }

func (t *traffic) add(u traffic) {
	*t = traffic{t.parcels + u.parcels, t.bytes + u.bytes, t.attributes + u.attributes, t.telemetry + u.telemetry}
}

func tally(table map[string]*traffic, key string, t traffic) {
	if table[key] == nil {
		table[key] = &traffic{}
	}
	table[key].add(t)
}

func (d *dashboard) count(p *parcel) {
	t := traffic{parcels: 1, bytes: int64(len(p.body)), telemetry: int64(p.points)}
	if p.attributes {
		t.attributes = t.telemetry
		t.telemetry = 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all == nil || len(d.all) >= maxRemembered {
		d.period = map[string]*traffic{}
		d.all = map[string]*traffic{}
	}
	tally(d.period, p.device, t)
	tally(d.all, p.device, t)
}

// connectors gives the connector of each configured device, by its name in the config.
func (c *conn) connectors() map[string]string {
	connectors := map[string]string{}
	for _, d := range c.env.Devices() {
		connectors[d.Name] = c.describe(d).connector()
	}
	return connectors
}

func byConnector(devices map[string]*traffic, connectors map[string]string) (each map[string]*traffic, sum traffic) {
	each = map[string]*traffic{}
	for device, connector := range connectors {
		tally(each, connector, traffic{})
		if devices[device] != nil {
			each[connector].add(*devices[device])
		}
	}
	for _, t := range devices {
		sum.add(*t)
	}
	return each, sum
}

// totals is the answer to gateway_stats.
func (d *dashboard) totals(connectors map[string]string) object {
	d.mu.Lock()
	defer d.mu.Unlock()
	each, sum := byConnector(d.all, connectors)
	totals := object{"eventsProduced": sum.parcels, "eventsSent": sum.parcels}
	for name, t := range each {
		name = strings.ReplaceAll(name, " ", "")
		totals[name+"EventsProduced"] = t.parcels
		totals[name+"EventsSent"] = t.parcels
	}
	return totals
}

func jsonField(name string, v any) message.Field {
	f := message.Field{Name: name}
	data, _ := json.Marshal(v)
	_ = json.Unmarshal(data, &f.Value)
	return f
}

// report sends the dashboard's keys. They describe the present, so they are not buffered.
func (c *conn) report() {
	host := readHost(string(c.env.State))
	c.sendOwn(message.NewEvent(message.Attributes, "", message.Normal,
		message.TextField("Version", dashboardVersion), message.TextField("tidegateVersion", version.Version),
		jsonField("active_connectors", append([]string{}, slices.Compact(slices.Sorted(maps.Values(c.connectors())))...)),
		message.TextField("totalMemory", humanize.IBytes(host.memory)),
		message.TextField("totalDisk", humanize.IBytes(host.disk)),
		message.IntField("cpuCount", int64(runtime.NumCPU())),
	))
	if c.Statistics == 0 {
		return
	}
	c.dashboard.mu.Lock()
	c.dashboard.cpu = host.cpu
	c.dashboard.mu.Unlock()
	ticker := time.NewTicker(c.Statistics)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			c.sendOwn(append(c.logLines(), c.statistics())...)
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *conn) sendOwn(batch ...*message.Message) {
	p := newPacker()
	for len(batch) > 0 {
		count, _ := p.pack(batch, c.bounds(sendBytes))
		for _, parcel := range p.parcels {
			_ = c.publish("", dataCost(parcel.points), parcel.topic(), parcel.appendPayload(nil, ""), func(error) {})
		}
		batch = batch[count:]
	}
}

func (c *conn) statistics() *message.Message {
	host := readHost(string(c.env.State))
	connectors := c.connectors()
	d := &c.dashboard
	d.mu.Lock()
	defer d.mu.Unlock()
	each, sum := byConnector(d.period, connectors)
	clear(d.period)
	perConnector := object{}
	for name, t := range each {
		perConnector[name] = object{
			"connectorMsgsReceived":  t.parcels,
			"connectorBytesReceived": t.bytes,
			"convertersMsgProcessed": t.parcels,
			"convertersAttrProduced": t.attributes,
			"convertersTsProduced":   t.telemetry,
			"storageMsgPushed":       t.parcels,
		}
	}
	ticks := host.cpu.all - d.cpu.all
	machine := object{
		"totalCpuUsage":     percent(host.cpu.busy-d.cpu.busy, ticks),
		"gwProcessCpuUsage": percent((host.cpu.own-d.cpu.own)*uint64(runtime.NumCPU()), ticks),
		"diskUsage":         percent(host.disk-host.diskFree, host.disk),
		"freeDisk":          humanize.IBytes(host.diskFree),
		// The dashboard shows freeMemory as the share in use.
		"freeMemory":               percent(host.memory-host.memoryFree, host.memory),
		"gwMemory":                 percent(host.resident, host.memory),
		"gwProcessMemoryFullInfo":  humanize.IBytes(host.resident),
		"msgsSentToPlatform":       d.sent.Swap(0),
		"msgsReceivedFromPlatform": d.received.Swap(0),
	}
	d.cpu = host.cpu
	service := object{
		"storageMsgCount":      c.env.Backlog(),
		"storageMsgPulled":     d.pulled.Swap(0),
		"platformMsgPushed":    sum.parcels,
		"platformAttrProduced": sum.attributes,
		"platformTsProduced":   sum.telemetry,
	}
	return message.NewEvent(message.Telemetry, "", message.Normal,
		jsonField("machineStats", machine), jsonField("serviceStats", service), jsonField("connectorsStats", perConnector),
		message.IntField("ALL_ERRORS_COUNT", d.errors), message.IntField("SERVICE_ERRORS_COUNT", d.errors))
}

// logLines counts the errors that have been logged since its last call, and returns the lines if they are wanted.
func (c *conn) logLines() (batch []*message.Message) {
	answer := make(chan command.Response, 1)
	request := command.Request{Method: "logs", Params: []byte(`{"lines":200}`), Indirect: true}
	c.env.Submit(request, func(r command.Response) { answer <- r })
	var lines []string
	select {
	case r := <-answer:
		_ = r.Decode(&lines)
	case <-c.ctx.Done():
	}
	d := &c.dashboard
	d.mu.Lock()
	defer d.mu.Unlock()
	lines = lines[slices.Index(lines, d.lastLine)+1:]
	for i, line := range lines {
		d.lastLine = line
		if strings.Contains(line, "level=ERROR") {
			d.errors++
		}
		if c.Logs {
			m := message.NewEvent(
				message.Telemetry,
				"",
				message.Normal,
				message.TextField("LOGS", line),
				message.TextField("SERVICE_LOGS", line),
			)
			if i > 0 {
				m.Stamp.Unix = batch[i-1].Stamp.Unix + 1 // the server keeps one value a millisecond
			}
			batch = append(batch, m)
		}
	}
	return batch
}

func percent(part, whole uint64) float64 {
	return math.Round(1000*float64(part)/float64(max(whole, part, 1))) / 10
}

// cpuTimes are in clock ticks.
type cpuTimes struct{ all, busy, own uint64 }

type host struct {
	cpu                                          cpuTimes
	memory, memoryFree, resident, disk, diskFree uint64
}

// readHost leaves at 0 what a sandbox hides.
func readHost(stateDir string) (h host) {
	for i, ticks := range procNumbers("/proc/stat", "cpu ", 8) {
		h.cpu.all += ticks
		if i != 3 && i != 4 { // idle and waiting for I/O
			h.cpu.busy += ticks
		}
	}
	own := procNumbers("/proc/self/stat", ") ", 13)
	h.cpu.own = own[11] + own[12]
	h.memory = procNumbers("/proc/meminfo", "MemTotal:", 1)[0] << 10
	h.memoryFree = procNumbers("/proc/meminfo", "MemAvailable:", 1)[0] << 10
	h.resident = uint64(metrics.ReadProcess().RSS)
	var fs unix.Statfs_t
	_ = unix.Statfs(state.Nearest(stateDir), &fs)
	h.disk = fs.Blocks * uint64(fs.Bsize)
	h.diskFree = fs.Bavail * uint64(fs.Bsize)
	return h
}

// procNumbers returns the n fields that follow a mark in a file.
func procNumbers(path, mark string, n int) []uint64 {
	data, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(data), mark)
	line, _, _ := strings.Cut(rest, "\n")
	numbers := make([]uint64, n)
	fields := strings.Fields(line)
	for i := range min(n, len(fields)) {
		numbers[i], _ = strconv.ParseUint(fields[i], 10, 64)
	}
	return numbers
}
