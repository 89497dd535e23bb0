package config

import (
	"tidegate/buffer"
	"tidegate/edge/budget"
	"tidegate/edge/queue"
	"tidegate/internal/conf"
	"tidegate/rules"
	"tidegate/rules/nodes"
)

// Schema describes the config file to editors. It accepts all that Load does,
// and leaves what depends on several keys to Load.
func Schema() *conf.Schema {
	root := conf.SchemaOf(file{})
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "Tidegate config"
	root.Definitions = map[string]*conf.Schema{}
	device := deviceSchema(root.Definitions)
	root.Definitions["device"] = device
	for key, section := range map[string]*conf.Schema{
		"gateway":  conf.SchemaOf(gatewaySettings{}),
		"include":  conf.ListOf(conf.SchemaOf("")),
		"profiles": conf.MapOf(conf.Ref("device")),
		"devices":  conf.MapOf(conf.Ref("device")),
		"rules":    conf.MapOf(conf.ListOf(conf.Ref("node"))),
		"queue":    conf.SchemaOf(queue.Limits{}),
		"buffer":   conf.SchemaOf(buffer.Settings{}),
		"budget":   conf.SchemaOf(budget.Settings{}),
		"uplinks":  conf.MapOf(uplinkSchema()),
	} {
		root.Refine(key, section)
	}
	addServiceSchemas(root)
	root.Definitions["node"] = nodeSchema()
	return root
}

// deviceSchema serves profiles too. Nothing is required in it, since either may give a key.
func deviceSchema(definitions map[string]*conf.Schema) *conf.Schema {
	device := conf.SchemaOf(deviceSettings{})
	anyPoint := &conf.Schema{}
	for _, driver := range driverTable {
		device.Properties[driver.Name] = conf.SchemaOf(driver.Settings).Partial()
		if driver.Range != nil {
			settings := device.Properties[driver.Name]
			unitRange := &conf.Schema{Type: []string{"string"}, Pattern: `^[-0-9, ]+$`}
			one := *settings.Properties[driver.Range.Key]
			settings.Refine(driver.Range.Key, conf.ListOf(&conf.Schema{AnyOf: []*conf.Schema{&one, unitRange}}))
		}
		if driver.Point == nil {
			continue
		}
		point := driver.Name + "-point"
		definitions[point] = conf.SchemaOf(driver.Point).Partial()
		anyPoint.AnyOf = append(anyPoint.AnyOf, conf.Ref(point))
		device.AllOf = append(device.AllOf, &conf.Schema{
			If:   &conf.Schema{Required: []string{driver.Name}},
			Then: &conf.Schema{Properties: map[string]*conf.Schema{"points": conf.MapOf(conf.Ref(point))}},
		})
	}
	device.Refine("points", conf.MapOf(anyPoint))
	return device
}

func uplinkSchema() *conf.Schema {
	uplink := conf.SchemaOf(uplinkSettings{})
	for _, kind := range uplinkKinds {
		uplink.Properties[kind.Name] = conf.SchemaOf(kind.Settings)
	}
	return uplink
}

func nodeSchema() *conf.Schema {
	node := conf.SchemaOf(rules.NodeSettings{})
	for _, kind := range nodes.Kinds() {
		forms := &conf.Schema{Description: kind.Doc}
		for _, form := range kind.Forms {
			forms.AnyOf = append(forms.AnyOf, conf.SchemaOf(form))
		}
		node.Properties[kind.Name] = forms
	}
	return node
}
