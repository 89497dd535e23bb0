package tbgateway

import (
	"crypto/rand"
	"fmt"
	"strings"

	"tidegate/drivers/httpdevice"
	"tidegate/importers/convert"
)

// restConnector imports the connector that devices send HTTP requests to.
func (im *importer) restConnector(file convert.Object, c connector) {
	server := file
	if file.Has("server") {
		server = file.Object("server")
	}
	listen := addressAt(server, server.Text("host", "127.0.0.1"), 5000)
	server.Ignore("security")
	if server.Bool("SSL", false) {
		im.Say(convert.Differs, "connector "+c.name,
			"the listener has no TLS; its devices must use http://, or a proxy in front of it")
	}
	writer := httpWriter{importer: im, idMark: "${restId}", reply: "success", targets: map[*device]*httpTarget{}}
	var devices []*device
	for _, mapping := range file.Objects("mapping") {
		if d := im.restDevice(mapping, listen, c); d != nil {
			writer.targets[d] = &httpTarget{}
			devices = append(devices, d)
		}
	}
	writer.finish(im.requests(file, c), devices)
}

func (im *importer) restDevice(mapping convert.Object, listen string, c connector) *device {
	mapping.Require("endpoint")
	path := mapping.Text("endpoint", "")
	subject := fmt.Sprintf("endpoint %q", path)
	converter, kind := im.converter(mapping, subject, "json")
	if kind == "" {
		return nil
	}
	if strings.Contains(path, "{") {
		im.Say(convert.NotImported, subject, "a device pushes to one fixed path")
		return nil
	}
	id := im.identity(converter, subject)
	before, idPath, after, named := cutPath(id.name)
	if !id.constant() && (!named || strings.ContainsAny(before+after, "{}")) {
		im.Say(convert.NotImported, subject, "its devices are named by %q, and a name can only come from one JSON value", id.name)
		return nil
	}
	if named {
		id.name = im.entryName("endpoint " + path)
	}
	d := im.mappedDevice(mapping, id, c, "http")
	token := basicLogin(mapping.Object("security")).password
	if len(token) < httpdevice.MinToken {
		token = rand.Text()
		im.Say(convert.Differs, d.subject(), "its pushes are refused until it sends the new `push.token` in the config, "+
			"as a password or as in %s?token=TOKEN; it had no password of %d characters or more", path, httpdevice.MinToken)
	}
	push := convert.Flow{"listen", listen, "path", path, "token", token}
	if named {
		push.Set("device", idPath)
		im.standForMany(d, before, after)
	}
	d.link.Set("push", push)
	if response := mapping.Object("response"); response.Bool("responseExpected", false) || response.Has("successResponse") {
		im.Say(convert.Differs, d.subject(), "a push is answered with status 200 and no text")
	}
	im.noteOnce("REST values",
		"they have the type that their key declares; the Python gateway sent text, for the server to convert")
	im.mappedPoints(d, converter, im.jsonLayout(""))
	im.reportUnused(converter, d.subject(), "")
	im.reportUnused(mapping, d.subject(), "GET, POST and PUT are all taken", "HTTPMethods")
	return d
}
