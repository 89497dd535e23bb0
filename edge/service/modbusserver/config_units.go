package modbusserver

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus"
	"tidegate/drivers/modbus/wire"
	"tidegate/edge/service"
	"tidegate/internal/conf"
	"tidegate/rules"
)

// lastSerialUnit is the highest id on a serial line (Modbus over serial line 1.02, 2.2).
const lastSerialUnit = 247

type unitSettings struct {
	Device   string          `yaml:"device" doc:"Modbus device that the unit's requests go through to."`
	Writable bool            `yaml:"writable" doc:"With device, lets clients write that device's writable points."`
	Points   []pointSettings `yaml:"points" doc:"The unit's own map, in place of device."`
	Order    string          `yaml:"order" enum:"ABCD,CDAB,BADC,DCBA" doc:"Byte order of the map's numbers that do not give their own."`
	Gaps     string          `yaml:"gaps" enum:"refuse,zero" doc:"What a read gets for addresses between the map's points. The default is refuse."`
}

type pointSettings struct {
	Device string `yaml:"device,required" doc:"Device that has the value."`
	Point  string `yaml:"point,required" doc:"Name of the value: a point of the device, or one that rules compute."`
	modbus.Layout
	Writable bool          `yaml:"writable" doc:"Lets clients write the point, which its device must allow too."`
	MaxAge   time.Duration `yaml:"max_age" range:"1ms," doc:"Age at which the value is stale. The default is three polls and 10s."`
}

type unitConfig struct {
	id       uint8
	device   string // set if it passes through
	writable bool   // in any part
	zeroGaps bool
	points   []*pointConfig // by table, and then by address
}

type pointConfig struct {
	modbus.Slot
	device, name string
	writable     bool
	maxAge       time.Duration // 0 for the default
	sentinel     []uint16      // nil if there is none
}

func parseUnits(n conf.Node, s *settings, site service.Site) (units []*unitConfig) {
	entries := n.Entries()
	if len(entries) == 0 {
		n.Errorf("`units` needs at least one unit, such as `1: {device: meter-1}`")
	}
	for _, e := range entries {
		id, err := strconv.ParseUint(e.Name, 10, 8)
		taken := func(u *unitConfig) bool { return u.id == uint8(id) }
		switch {
		case err != nil:
			e.Key.Errorf("a unit id is a number from 0 to 255; got %.40q", e.Name)
		case slices.ContainsFunc(units, taken):
			e.Key.Errorf("unit %d is given twice", id)
		case s.Serial != nil && (id == wire.BroadcastUnit || id > lastSerialUnit):
			e.Key.Errorf("on a serial line, unit ids are from 1 to %d", lastSerialUnit)
		default:
			units = append(units, s.Units[e.Name].parse(e.Value, uint8(id), site))
		}
	}
	slices.SortFunc(units, func(a, b *unitConfig) int { return cmp.Compare(a.id, b.id) })
	return units
}

func (s unitSettings) parse(n conf.Node, id uint8, site service.Site) *unitConfig {
	u := &unitConfig{id: id, device: s.Device, writable: s.Writable, zeroGaps: s.Gaps == "zero"}
	switch {
	case (s.Device == "") == (len(s.Points) == 0):
		n.Errorf("a unit needs either `points`, for a map of its own, or a `device` to pass through to")
	case s.Device != "":
		s.checkPassThrough(n, site)
	case s.Writable:
		n.Get("writable").Errorf("in a map, each point that clients may write has its own `writable: true`")
	default:
		u.parsePoints(n.Get("points").Items(), s, site)
	}
	return u
}

// findDevice records a problem if the config has no such device, nor an entry that may discover it.
func findDevice(n conf.Node, name string, site service.Site) (rules.Device, bool) {
	device, found := site.Rules.Device(name)
	if found {
		return device, true
	}
	var names []string
	for _, d := range site.Devices {
		names = append(names, d.Name)
	}
	n.Get("device").Unknown("device", name, names)
	return device, false
}

func (s unitSettings) checkPassThrough(n conf.Node, site service.Site) {
	if s.Order != "" || s.Gaps != "" {
		n.Errorf("`order` and `gaps` are for a unit with `points`; a device's registers pass through as they are")
	}
	device, found := findDevice(n, s.Device, site)
	if !found {
		return
	}
	slots, isModbus := modbus.Slots(site.Spec(s.Device))
	switch {
	case !isModbus:
		n.Get("device").Errorf("`%s` is not a Modbus device; list its values under `points`", s.Device)
	case slices.ContainsFunc(slots, modbus.Slot.Wide):
		n.Get("device").Errorf("`%s` has registers of four bytes, which cannot pass through; list its values under `points`",
			s.Device)
	case s.Writable && len(device.Writable) == 0:
		n.Get("writable").Errorf("clients can write only points that are declared `writable: true`, and `%s` has none", s.Device)
	}
}

func (u *unitConfig) parsePoints(items []conf.Node, s unitSettings, site service.Site) {
	type address struct {
		table modbus.Table
		at    int
	}
	used := map[address]uint16{} // the bits that are taken
	for i, given := range s.Points {
		n := items[i]
		given.checkSource(n, site)
		slot, placed := given.Slot(n, s.Order)
		if !placed {
			continue
		}
		p := &pointConfig{
			Slot:     slot,
			device:   given.Device,
			name:     given.Point,
			writable: given.Writable,
			maxAge:   given.MaxAge,
			sentinel: slot.Sentinel(),
		}
		p.check(n, &given)
		for j, bits := range p.Mask() {
			a := address{p.Table(), p.Start() + j}
			if used[a]&bits != 0 {
				n.Errorf("%v %d is taken by an earlier point; a value of 32 bits takes two registers", a.table, a.at)
				break
			}
			used[a] |= bits
		}
		u.writable = u.writable || p.writable
		u.points = append(u.points, p)
	}
	slices.SortStableFunc(u.points, func(a, b *pointConfig) int {
		return cmp.Or(cmp.Compare(a.Table(), b.Table()), cmp.Compare(a.Start(), b.Start()))
	})
}

func (p *pointConfig) check(n conf.Node, given *pointSettings) {
	switch {
	case p.writable && !p.Table().Writable():
		n.Errorf("only holding registers and coils can be `writable`")
	case p.writable && p.End()-p.Start() > wire.MaxWriteRegisters:
		n.Errorf("one write carries at most %d registers", wire.MaxWriteRegisters)
	case given.NoValue != nil && p.sentinel == nil:
		n.Get("no_value").Errorf("this type cannot hold that `no_value`; for a float32, 0x7FC00000 is NaN")
	}
}

// checkSource checks the point that is served.
func (s *pointSettings) checkSource(n conf.Node, site service.Site) {
	device, found := findDevice(n, s.Device, site)
	if !found {
		return
	}
	if s.Writable && !slices.Contains(device.Writable, s.Point) {
		n.Get("writable").Errorf("`%s` has no point `%s` that is declared `writable: true`", s.Device, s.Point)
	}
	point, declared := declaredPoint(site.Spec(device.Name), s.Point)
	if !declared {
		site.Rules.CheckOutputOf(n.Get("point"), device, s.Point)
		return
	}
	if point.Unpolled && !s.Writable {
		n.Errorf("`%s` of `%s` is not polled, so there would never be a value to serve; take away its `send: never`",
			s.Point, s.Device)
	}
	served := s.PointKind()
	switch {
	case point.Names != nil && served != drivers.Enum && served != drivers.Text:
		n.Errorf("`%s` has names for values; give each a number, as in `enum: {0: %s}`", s.Point, point.Names[0])
	case point.Kind == drivers.Text && served != drivers.Enum && served != drivers.Text:
		n.Errorf("`%s` is text; give it `type: string` and a `length`", s.Point)
	case served == drivers.Text && (point.Kind == drivers.Number || point.Kind == drivers.Bool) && point.Names == nil:
		n.Errorf("`%s` is a %s, not text", s.Point, point.Kind)
	case point.Names != nil:
		for _, name := range s.EnumNames() {
			if !slices.Contains(point.Names, name) {
				n.Get("enum").Unknown("name", name, point.Names)
			}
		}
	}
}

// declaredPoint finds a point in a spec, which may be nil. One that is not declared has only its name.
func declaredPoint(spec drivers.Spec, name string) (_ drivers.Point, declared bool) {
	if spec != nil {
		points, _ := spec.Points()
		for i := range points {
			if points[i].Name == name {
				return points[i], true
			}
		}
	}
	return drivers.Point{Name: name}, false
}
