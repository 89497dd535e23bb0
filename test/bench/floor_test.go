//go:build bench

package bench

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"tidegate/test/lab"
)

// floorJob is what the bare loop is told to do.
type floorJob struct {
	Sink    string
	Devices []string
	Points  int
	Poll    time.Duration
}

func TestMain(m *testing.M) {
	if os.Getenv("BENCH_FLOOR") != "" {
		var job floorJob
		must(0, json.NewDecoder(os.Stdin).Decode(&job))
		job.run()
	}
	m.Run()
}

// floors holds floorCost's results, by devices, points and period.
var floors = map[[3]int]float64{}

// floorCost is the CPU time for each value, in nanoseconds, of a bare loop that polls as many plain registers as l has points.
func floorCost(b *testing.B, l load) float64 {
	key := [3]int{l.devices, l.points, int(l.poll.Milliseconds())}
	if floors[key] > 0 {
		return floors[key]
	}
	sink := lab.Listen(b)
	go func() {
		if conn, err := sink.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	l.shape = integers
	p := l.serve(b)
	job, err := json.Marshal(floorJob{sink.Addr().String(), p.addresses, l.points, l.poll})
	lab.Must(b, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "BENCH_FLOOR=1")
	cmd.Stdin = bytes.NewReader(job)
	floor := lab.Start(b, cmd)
	defer floor.Kill()
	floors[key], _ = p.measure(b, floor)
	return floors[key]
}

// run is the least that a gateway can do: poll, print JSON and write it to a socket.
func (j floorJob) run() {
	const perRequest = 125
	out := dial(j.Sink)
	start := time.Now()
	var polling sync.WaitGroup
	for _, address := range j.Devices {
		polling.Go(func() {
			conn := dial(address)
			request := []byte{0, 1, 0, 0, 0, 6, 1, 3, 0, 0, 0, 0}
			reply := make([]byte, 9+2*perRequest)
			var text []byte
			for {
				text = strconv.AppendInt(append(text[:0], `{"ts":`...), time.Now().UnixMilli(), 10)
				for first := 0; first < j.Points; first += perRequest {
					count := min(perRequest, j.Points-first)
					binary.BigEndian.PutUint32(request[8:], uint32(first<<16|count))
					must(conn.Write(request))
					must(io.ReadFull(conn, reply[:9+2*count]))
					for i := range count {
						text = append(text, `,"r`...)
						text = strconv.AppendInt(text, int64(first+i), 10)
						text = append(text, `":`...)
						text = strconv.AppendUint(text, uint64(binary.BigEndian.Uint16(reply[9+2*i:])), 10)
					}
				}
				must(out.Write(append(text, '}')))
				time.Sleep(j.Poll - time.Since(start)%j.Poll)
			}
		})
	}
	polling.Wait()
}

func must(_ int, err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func dial(address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(0, err)
	return conn
}

// measure returns the CPU nanoseconds that the process spends on each value, and the values a second, once it has warmed up.
func (p *plant) measure(b *testing.B, process *lab.Process) (cost, rate float64) {
	lab.Eventually(b, "polling to begin", func() bool { return p.values.Load() > 0 })
	time.Sleep(2500 * time.Millisecond)
	const span = 4 * time.Second
	cpu := process.CPUTime()
	values := p.values.Load()
	time.Sleep(span)
	cpu = process.CPUTime() - cpu
	values = p.values.Load() - values
	return float64(cpu) / float64(values), float64(values) / span.Seconds()
}
