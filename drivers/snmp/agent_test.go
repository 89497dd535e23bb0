//go:build !slim

package snmp

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers/drivertest"
)

// fakeAgent serves objects whose OIDs sort as text, and misbehaves as it is told.
type fakeAgent struct {
	port, other net.PacketConn

	mu      sync.Mutex
	objects map[string]gosnmp.SnmpPDU
	sets    []string
	// spoil may change a reply, and says whether it is sent.
	spoil     func(request, reply *gosnmp.SnmpPacket) bool
	elsewhere bool // replies come from the other port
}

func startAgent(t *testing.T) *fakeAgent {
	a := &fakeAgent{objects: map[string]gosnmp.SnmpPDU{}}
	for _, port := range []*net.PacketConn{&a.port, &a.other} {
		var err error
		*port, err = net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		buffer := make([]byte, 1<<16)
		codec := &gosnmp.GoSNMP{}
		(&agent{Username: "op"}).secure(codec)
		for n, from, err := a.port.ReadFrom(buffer); err == nil; n, from, err = a.port.ReadFrom(buffer) {
			if request, err := codec.SnmpDecodePacket(slices.Clone(buffer[:n])); err == nil {
				a.answer(request, from)
			}
		}
	})
	t.Cleanup(func() {
		_ = a.port.Close()
		_ = a.other.Close()
		serving.Wait()
	})
	return a
}

func (a *fakeAgent) put(name string, kind gosnmp.Asn1BER, value any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.objects["."+name] = gosnmp.SnmpPDU{Name: "." + name, Type: kind, Value: value}
}

func (a *fakeAgent) misbehave(spoil func(request, reply *gosnmp.SnmpPacket) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spoil = spoil
}

func (a *fakeAgent) written() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.sets)
}

func (a *fakeAgent) answer(request *gosnmp.SnmpPacket, to net.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	reply := &gosnmp.SnmpPacket{Version: request.Version, PDUType: gosnmp.GetResponse, RequestID: request.RequestID}
	for i, v := range request.Variables {
		switch request.PDUType {
		case gosnmp.SetRequest:
			a.sets = append(a.sets, fmt.Sprintf("%s %v %v by %s", v.Name, v.Type, valueOf(v), request.Community))
			reply.Variables = append(reply.Variables, v)
		case gosnmp.GetRequest:
			object, found := a.objects[v.Name]
			if !found {
				object = gosnmp.SnmpPDU{Name: v.Name, Type: gosnmp.NoSuchObject}
			}
			if !found && request.Version == gosnmp.Version1 {
				reply.Error = gosnmp.NoSuchName
				reply.ErrorIndex = uint8(i + 1)
			}
			reply.Variables = append(reply.Variables, object)
		default:
			next := gosnmp.SnmpPDU{Name: v.Name, Type: gosnmp.EndOfMibView}
			names := slices.Sorted(maps.Keys(a.objects))
			if at := slices.IndexFunc(names, func(name string) bool { return name > v.Name }); at >= 0 {
				next = a.objects[names[at]]
			}
			reply.Variables = append(reply.Variables, next)
		}
	}
	if request.Version == gosnmp.Version3 {
		reply.MsgID = request.MsgID
		reply.SecurityModel = gosnmp.UserSecurityModel
		reply.SecurityParameters = &gosnmp.UsmSecurityParameters{UserName: "op", AuthoritativeEngineID: "engine"}
	}
	if len(request.Variables) == 0 {
		report(reply, unknownEngine)
	}
	if a.spoil != nil && !a.spoil(request, reply) {
		return
	}
	data, _ := reply.MarshalMsg()
	if a.elsewhere {
		_, _ = a.other.WriteTo(data, to)
	} else {
		_, _ = a.port.WriteTo(data, to)
	}
}

// The counters that an agent of version 3 reports, from RFC 3414.
const (
	outOfTime     = ".1.3.6.1.6.3.15.1.1.2.0"
	unknownEngine = ".1.3.6.1.6.3.15.1.1.4.0"
)

func report(reply *gosnmp.SnmpPacket, counter string) {
	reply.PDUType = gosnmp.Report
	reply.Variables = []gosnmp.SnmpPDU{{Name: counter, Type: gosnmp.Counter32, Value: uint(1)}}
}

// open opens a device on the agent, with more settings and its points.
func (a *fakeAgent) open(t *testing.T, settings, points string) *drivertest.Device {
	entry := fmt.Sprintf("snmp: {url: 'udp://%s', %s}\npoints: {%s}", a.port.LocalAddr(), settings, points)
	return drivertest.Open(t, drivertest.Parse(t, Driver, entry), drivertest.Host(t))
}
