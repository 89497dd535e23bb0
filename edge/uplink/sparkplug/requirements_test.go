package sparkplug

// These tests are the checklist of Sparkplug 3.0's requirements on an edge node.
// Each expectation names those that it meets, without their prefix of tck-id-.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	nbirth = "NBIRTH/gw qos=0 retain=false bdSeq:Int64=0 Node Control/Rebirth:Boolean=0 " +
		"Events+alias:String=null Alarms/Count+alias:Int64=0 Alarms/Active+alias:String=[] seq=0"
	dbirth = "DBIRTH/gw/boiler qos=0 retain=false "
	ddata  = "DDATA/gw/boiler qos=0 retain=false "
	ndeath = "NDEATH/gw qos=1 retain=false bdSeq:Int64=0"
)

// born returns a connection whose births have been read.
func born(t *testing.T, settings string) (*rig, uplink.Conn) {
	r := newRig(t, settings)
	c := r.dial(r.spec.Open(r.env))
	r.expect(nbirth)
	r.expect(dbirth + "temp+alias:Double=20 pump+alias:Boolean=null seq=1")
	return r, c
}

func TestASessionOpensWithAWillSubscriptionsAndBirths(t *testing.T) {
	r := newRig(t, "")
	c := r.dial(r.spec.Open(r.env))
	connect := next[*packets.Connect](r)
	r.check(connect.CleanStart && connect.Properties.SessionExpiryInterval == nil, "the session is kept",
		"principles-persistence-clean-session-50")
	r.check(connect.WillTopic == "spBv1.0/plant/NDEATH/gw" && connect.WillQOS == 1 && !connect.WillRetain, "a wrong will",
		"payloads-ndeath-will-message", "payloads-ndeath-will-message-qos", "payloads-ndeath-will-message-retain",
		"topics-ndeath-topic", "message-flow-edge-node-birth-publish-will-message-topic")
	r.check(r.show(connect.WillMessage) == "bdSeq:Int64=0", "a wrong payload in the will",
		"topics-ndeath-payload", "topics-ndeath-seq", "payloads-ndeath-seq", "payloads-ndeath-bdseq")
	var filters []string
	for range 7 {
		s, ok := receive(t, r.packets).(*packets.Subscribe)
		r.check(ok && s.Subscriptions[0].QoS == 1, "something came before the subscriptions at QoS 1")
		filters = append(filters, s.Subscriptions[0].Topic)
	}
	r.check(slices.Contains(filters, "spBv1.0/plant/NCMD/gw"), "no NCMD", "message-flow-edge-node-ncmd-subscribe")
	r.check(slices.Contains(filters, "spBv1.0/plant/DCMD/gw/#"), "no DCMD", "message-flow-device-dcmd-subscribe")
	r.expect(nbirth, "principles-birth-certificates-order", "topics-nbirth-topic", "topics-nbirth-mqtt", "topics-nbirth-seq-num",
		"topics-nbirth-metrics", "topics-nbirth-bdseq-included", "topics-nbirth-bdseq-matching", "topics-nbirth-rebirth-metric",
		"operational-behavior-data-commands-rebirth-name-aliases", "operational-behavior-data-publish-nbirth-values",
		"payloads-alias-birth-requirement", "payloads-metric-datatype-req")
	r.expect(dbirth+"temp+alias:Double=20 pump+alias:Boolean=null seq=1", "topics-dbirth-topic", "topics-dbirth-mqtt",
		"topics-dbirth-seq", "topics-dbirth-metrics", "payloads-dbirth-order", "operational-behavior-data-publish-dbirth-values")
	c.Close()
	r.expect(ndeath, "operational-behavior-edge-node-intentional-disconnect-ndeath")
	r.check(next[*packets.Disconnect](r).ReasonCode == 4, "the will was not asked for",
		"payloads-ndeath-will-message-publisher-disconnect-mqtt50")
}

func TestBdSeqRisesWithEachLoginAcrossRestartsAndWraps(t *testing.T) {
	r := newRig(t, "")
	r.env.Store.Put(state.Key{Owner: "sparkplug", Name: "plant"}, &sessions{next: 254})
	for _, want := range []int{254, 255, 0} {
		c := r.dial(r.spec.Open(r.env))
		got := r.show(next[*packets.Connect](r).WillMessage)
		r.check(got == fmt.Sprint("bdSeq:Int64=", want), got,
			"topics-nbirth-bdseq-increment", "message-flow-edge-node-birth-publish-will-message-payload-bdSeq")
		c.Close()
	}
}

func TestOneSeqCoversNodeAndDevicesAndWraps(t *testing.T) {
	for _, confirm := range []string{"echo", "ping"} {
		r, c := born(t, "confirm: "+confirm)
		m := r.read("temp", message.DecimalValue(-215, 1))
		for seq := 2; seq <= 256; seq++ {
			r.send(c, m)
			r.expect(ddata+fmt.Sprint("@temp:Double=-21.5 seq=", seq%256), "topics-ddata-topic", "topics-ddata-mqtt",
				"topics-ddata-seq-num", "payloads-sequence-num-incrementing", "payloads-alias-data-cmd-requirement")
		}
		r.send(c, message.NewEvent(message.AlarmEvent, "boiler", message.High))
		r.expect(`NDATA/gw qos=0 retain=false @Events:String={"type":"alarm", `+
			`@Alarms/Count:Int64=0 @Alarms/Active:String=[] seq=1`,
			"topics-ndata-topic", "topics-ndata-mqtt", "topics-ndata-seq-num")
	}
}

func TestWhatIsOlderThanTheHostsValueIsHistorical(t *testing.T) {
	r := newRig(t, "")
	old := r.read("temp", message.IntValue(1))
	r.read("temp", message.IntValue(2))
	c := r.dial(r.spec.Open(r.env))
	r.expect(nbirth)
	r.expect(dbirth + "temp+alias:Double=2 pump+alias:Boolean=null seq=1")
	overtaken := r.read("temp", message.IntValue(3))
	for _, m := range []*message.Message{old, r.read("temp", message.BadValue("timeout")), overtaken} {
		r.send(c, m)
	}
	r.expect(ddata + "@temp:Double(historical)=1 seq=2")
	r.expect(ddata + "@temp:Double=null seq=3")
	r.expect(ddata+"@temp:Double(historical)=3 seq=4", "operational-behavior-data-publish-dbirth-order")
}

func TestATimeFromAClockThatWasNotSetIsMarked(t *testing.T) {
	r, c := born(t, "")
	m := r.read("temp", message.IntValue(21))
	m.Stamp.Unsynced = true
	r.send(c, m)
	r.expect(ddata + "@temp:Double(unsynced)=21 seq=2")
}

func TestANewMetricOrTypeIsBornBeforeItsData(t *testing.T) {
	r, c := born(t, "")
	r.send(c, r.read("count", message.IntValue(1<<53+1)))
	r.expect(dbirth+"temp+alias:Double=20 pump+alias:Boolean=null count+alias:Int64=9007199254740993 seq=2",
		"topics-dbirth-metric-reqs")
	r.expect(ddata + "@count:Int64=9007199254740993 seq=3")
	r.send(c, r.read("temp", message.TextValue("hot")))
	r.expect(dbirth + "temp+alias:String=hot pump+alias:Boolean=null count+alias:Int64=9007199254740993 seq=4")
	r.expect(ddata + "@temp:String=hot seq=5")
	r.send(c, r.read("temp", message.IntValue(5)))
	r.expect(ddata + "@temp:String=5 seq=6")
}

func TestADeviceDiesIsBornForItsBacklogAndReturns(t *testing.T) {
	t.Parallel()
	r, c := born(t, "")
	backlog := r.read("temp", message.IntValue(21))
	r.boiler.Failed(errors.New("no reply"))
	r.expect("DDEATH/gw/boiler qos=0 retain=false seq=2",
		"operational-behavior-device-ddeath", "topics-ddeath-topic", "topics-ddeath-mqtt", "topics-ddeath-seq-num")
	r.send(c, backlog)
	r.expect(dbirth + "temp+alias:Double=null pump+alias:Boolean=null seq=3")
	r.expect(ddata + "@temp:Double(historical)=21 seq=4")
	r.expect("DDEATH/gw/boiler qos=0 retain=false seq=5")
	r.read("temp", message.IntValue(22))
	r.expect(dbirth + "temp+alias:Double=22 pump+alias:Boolean=null seq=6")
}

func TestTheBacklogOfARemovedDeviceIsHistorical(t *testing.T) {
	t.Parallel()
	r, c := born(t, "")
	backlog := r.read("temp", message.IntValue(21))
	r.env.Catalog.Set(nil)
	r.expect("DDEATH/gw/boiler qos=0 retain=false seq=2")
	r.send(c, backlog)
	r.expect(dbirth + "temp+alias:Double=null seq=3")
	r.expect(ddata + "@temp:Double(historical)=21 seq=4")
	r.expect("DDEATH/gw/boiler qos=0 retain=false seq=5")
}

func TestARebirthRepeatsTheBirthsWithTheSameBdSeq(t *testing.T) {
	r, _ := born(t, "")
	request := entry{name: rebirthMetric, datatype: boolType, value: message.BoolValue(true)}
	r.publish("plant/NCMD/gw", request.appendTo(nil))
	r.expect(nbirth, "operational-behavior-data-commands-rebirth-action-2", "operational-behavior-data-commands-rebirth-action-3")
	r.expect(dbirth + "temp+alias:Double=20 pump+alias:Boolean=null seq=1")

	g := newGate(false)
	g.beginBirths()
	g.askRebirth()
	select {
	case <-g.state().open:
		r.check(false, "data may go before the births", "operational-behavior-data-commands-rebirth-action-1")
	default:
	}
}

func TestAStormOfRebirthsIsSlowedToOneAMinute(t *testing.T) {
	var pace rebirthPace
	allowed := 0
	for second := range 3600 {
		if pace.allow(time.Unix(int64(second), 0)) {
			allowed++
		}
	}
	if allowed < 60 || allowed > 70 {
		t.Errorf("%d rebirths in an hour", allowed)
	}
}

func TestThePrimaryHostDecidesWhenToBeBornAndToLeave(t *testing.T) {
	t.Parallel()
	r := newRig(t, "primary_host: scada")
	c := r.dial(r.spec.Open(r.env))
	r.publish("STATE/other", []byte(`{"online":true,"timestamp":50}`))
	r.publish("STATE/scada", []byte(`{"online":false,"timestamp":50}`))
	r.publish("STATE/scada", []byte(`{"online":true,"timestamp":49}`))
	var refusal error
	batch := []*message.Message{r.read("temp", message.IntValue(21))}
	_, err := c.Send(t.Context(), batch, 100, func(err error) { refusal = err })
	r.check(err == nil && refusal != nil, "data went without the host",
		"message-flow-edge-node-birth-publish-phid-wait", "message-flow-edge-node-birth-publish-phid-wait-id",
		"message-flow-edge-node-birth-publish-phid-wait-online", "message-flow-edge-node-birth-publish-phid-wait-timestamp")
	if _, advice := hint.ForUplink(refusal); !strings.Contains(advice, "primary_host") {
		t.Errorf("the advice is %q", advice)
	}
	r.publish("STATE/scada", []byte(`{"online":true,"timestamp":60}`))
	r.expect(nbirth, "operational-behavior-edge-node-birth-sequence-wait")
	r.expect(dbirth + "temp+alias:Double=21 pump+alias:Boolean=null seq=1")
	r.publish("STATE/scada", []byte(`{"online":false,"timestamp":59}`))
	r.send(c, r.read("temp", message.IntValue(22)))
	r.send(c, r.read("temp", message.IntValue(23)))
	r.expect(ddata + "@temp:Double=22 seq=2")
	r.expect(ddata+"@temp:Double=23 seq=3", "operational-behavior-edge-node-termination-host-offline-timestamp")
	r.publish("STATE/scada", []byte(`{"online":false,"timestamp":60}`))
	r.expect(ndeath, "message-flow-edge-node-birth-publish-phid-offline",
		"operational-behavior-edge-node-termination-host-offline")
	receive(t, c.Done())
}

func TestOneBrokerIsUsedAtATimeAndOnlyWithItsHost(t *testing.T) {
	r := newRig(t, "")
	transport := r.spec.Open(r.env)
	r.dial(transport)
	_, err := transport.Dial(t.Context(), r.spec.Route().URL)
	r.check(errors.Is(err, errConnected), "a second connection",
		"operational-behavior-primary-application-state-with-multiple-servers-single-server")

	r = newRig(t, `primary_host: scada, fallback: ["mqtt://127.0.0.1:1"]`)
	go func() {
		<-r.packets
		<-r.packets
		r.publish("STATE/scada", []byte(`{"online":false,"timestamp":50}`))
	}()
	_, err = r.spec.Open(r.env).Dial(t.Context(), r.spec.Route().URL)
	r.check(err != nil, "it stays at a broker without the host",
		"operational-behavior-primary-application-state-with-multiple-servers-walk")
}

func TestACommandReachesOnlyThePointThatItsAliasStandsFor(t *testing.T) {
	r, _ := born(t, "")
	alias := (&aliases{names: map[uint64]pointName{}}).assign(pointName{"boiler", "pump"})
	on := entry{alias: alias, datatype: boolType, value: message.BoolValue(true)}
	for _, c := range []struct{ id, want string }{
		{"boiler", `{"device":"boiler","point":"pump","value":true}`},
		{"a%2Fb", fmt.Sprintf(`{"device":"a/b","point":"(alias %d)","value":true}`, alias)},
	} {
		r.publish("plant/DCMD/gw/"+c.id, on.appendTo(nil))
		got := string(receive(t, r.requests).Params)
		r.check(got == c.want, got, "operational-behavior-data-commands-dcmd-verb")
	}
}

func TestIdsHoldNoReservedCharacters(t *testing.T) {
	r := &rig{t: t}
	r.check(deviceID("a/b+#%") == "a%2Fb%2B%23%25", deviceID("a/b+#%"), "topic-structure-namespace-valid-device-id")
	for group, gateway := range map[string]string{"a/b": "gw", "a+": "gw", "plant": "g#"} {
		doc := conf.Parse("uplink.yaml", fmt.Appendf(nil, `{url: "mqtt://broker.example", group: %q}`, group))
		parse(doc.Root(), &uplink.Site{Gateway: gateway})
		r.check(doc.Err() != nil, group+" and "+gateway+" pass",
			"topic-structure-namespace-valid-group-id", "topic-structure-namespace-valid-edge-node-id")
	}
}
