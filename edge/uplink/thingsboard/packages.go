package thingsboard

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"tidegate/edge/command"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

// packagesID is the id of the request for the packages' attributes. Those of other requests count up from 1.
const packagesID = "2147483647"

// offerPause follows an offer that came while another update was under way, since each offer is audited.
const offerPause = 30 * time.Second

// packageKinds are the prefixes of firmware and software, which the server treats alike.
var packageKinds = [...]string{"fw", "sw"}

// otaPackage is a package that the server has assigned to the gateway. The zero value is none.
type otaPackage struct {
	Kind    string `json:"kind"`
	Title   string `json:"title"`
	Version string `json:"version"`

	url, checksum string
	size          int64
}

// name differs for every package, and is what the update service asks for it by.
func (p otaPackage) name() string {
	if p.Title == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", p.Title, p.Version, p.url, p.checksum))
	return fmt.Sprintf("%s-%.12x", p.Kind, sum)
}

// packages is what a connection knows of the gateway's packages.
type packages struct {
	changed chan struct{} // the attributes must be fetched again
	fetched chan struct{}

	mu       sync.Mutex
	assigned map[string]otaPackage // by kind; nil until the server has said
}

func (p *packages) list() map[string]otaPackage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.assigned
}

// notice is given each change of the gateway's own attributes.
func (p *packages) notice(payload []byte) {
	for _, kind := range packageKinds {
		if strings.Contains(string(payload), `"`+kind+`_`) {
			signal(p.changed)
		}
	}
}

// learn takes the answer to the request for the attributes.
func (p *packages) learn(payload []byte) error {
	var answer struct{ Shared map[string]message.Value }
	if err := json.Unmarshal(payload, &answer); err != nil {
		return err
	}
	assigned := map[string]otaPackage{}
	for _, kind := range packageKinds {
		text := func(key string) string {
			v := answer.Shared[kind+"_"+key]
			if v.IsNumber() {
				return v.String()
			}
			return v.Text()
		}
		size := answer.Shared[kind+"_size"].Int()
		if text("title") != "" && (text("url") != "" || size > 0) {
			assigned[kind] = otaPackage{
				Kind:     kind,
				Title:    text("title"),
				Version:  text("version"),
				url:      text("url"),
				checksum: text("checksum"),
				size:     size,
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.assigned = assigned
	signal(p.fetched)
	return nil
}

// followPackages asks for an update for each package that is newly assigned, while the uplink is allowed to.
func (c *conn) followPackages() {
	ticker := time.NewTicker(c.timing.tick)
	defer ticker.Stop()
	asked := false
	for {
		allowed := c.env.MayUpdate != nil && c.env.MayUpdate()
		if allowed && !asked {
			c.fetchPackages()
		} else if allowed {
			c.offerPackages()
		}
		asked = allowed
		select {
		case <-c.packages.changed:
			asked = false
		case <-c.packages.fetched:
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *conn) fetchPackages() {
	var keys []string
	for _, kind := range packageKinds {
		for _, key := range []string{"title", "version", "url", "size", "checksum"} {
			keys = append(keys, kind+"_"+key)
		}
	}
	request, _ := json.Marshal(object{"sharedKeys": strings.Join(keys, ",")})
	c.ask("", topicOwnAttributesRequest+packagesID, request)
}

// offerPackages offers each package once, across restarts, so that one that has failed is not tried for ever.
// Taking it away on the server and assigning it again is a new offer.
func (c *conn) offerPackages() {
	assigned := c.packages.list()
	if assigned == nil {
		return
	}
	c.offering.Lock()
	defer c.offering.Unlock()
	file := c.document("packages")
	if c.offered == nil {
		c.offered = map[string]string{}
		file.load(&c.offered)
	}
	before := maps.Clone(c.offered)
	for _, kind := range packageKinds {
		p := assigned[kind]
		if p.name() != c.offered[kind] && (p.name() == "" || c.offer(p)) {
			c.offered[kind] = p.name()
		}
	}
	if !maps.Equal(before, c.offered) {
		file.save(c.offered)
	}
}

// offer reports whether the gateway has either taken a package on or refused it for good.
func (c *conn) offer(p otaPackage) bool {
	params := object{"package": p, "release": p.name()}
	if p.url != "" {
		params = object{"package": p, "url": p.url}
	}
	request, _ := command.NewRequest("update.install", params)
	request.Indirect = true
	answered := make(chan *command.Error, 1)
	c.env.Submit(request, func(response command.Response) { answered <- response.Error })
	var refusal *command.Error
	select {
	case refusal = <-answered:
	case <-c.ctx.Done():
		return false
	}
	if refusal == nil {
		return true
	}
	if refusal.Code == command.Busy || refusal.Code == command.Expired || refusal.Code == command.UnknownMethod {
		link.Sleep(c.ctx, offerPause)
		return false
	}
	values, _ := json.Marshal(object{p.Kind + "_state": "FAILED", p.Kind + "_error": refusal.Message})
	report := fmt.Appendf(nil, `[{"ts":%d,"values":%s}]`, time.Now().UnixMilli(), values)
	return c.publish("", dataCost(2), topicOwnTelemetry, report, func(error) {}) == nil
}
