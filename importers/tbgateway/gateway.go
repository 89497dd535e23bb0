package tbgateway

import (
	"path/filepath"
	"strings"
	"time"

	"tidegate/importers/convert"
)

// gateway takes the main file, and returns the report strategy that it sets for all.
func (im *importer) gateway(file convert.Object) strategy {
	im.markRead(file)
	tb := file.Object("thingsboard")
	tb.Require("host")
	login, secure := im.login(tb)
	scheme := "mqtt://"
	if secure {
		scheme = "mqtts://"
	}
	im.uplink = append(convert.Map{
		"url", scheme + addressAt(tb, tb.Text("host", ""), 1883),
	}, login...)
	im.uplink.Set("limits", limits(tb))
	im.statistics(tb.Object("statistics"))
	inherited := im.strategy(tb, strategy{})
	im.Say(convert.Note, "thingsboard",
		"the login is written into the config, so keep that private; "+
			"TB_GW_* variables, which would override the file, have not been read")
	if tb.Bool("remoteShell", false) {
		im.Say(convert.NotImported, "thingsboard.remoteShell", "Tidegate has no remote shell")
	}
	if tb.Object("deviceFiltering").Bool("enable", false) {
		im.Say(convert.NotImported, "thingsboard.deviceFiltering.enable", "only the devices in the config are read")
	}
	if tb.Object("checkingDeviceActivity").Bool("checkDeviceInactivity", false) {
		im.Say(convert.NotImported, "thingsboard.checkingDeviceActivity.checkDeviceInactivity",
			"a device is disconnected when it goes offline")
	}
	im.remoteConfig = tb.Bool("remoteConfiguration", false)
	if im.remoteConfig {
		im.Say(convert.Differs, "thingsboard.remoteConfiguration", "the dashboard's connector forms have no effect; "+
			"the uplink has `allow: [config]`, which lets the RPC methods config.get and config.set read and replace this config")
	}
	if !tb.Bool("syncDevicesSharedAttributesOnConnect", true) {
		im.Say(convert.Differs, "thingsboard.syncDevicesSharedAttributesOnConnect",
			"shared attributes are fetched at each connect, and written if they have changed")
	}
	im.reportUnused(tb, "thingsboard", "Tidegate sizes its own batches, uses QoS 1 and follows renames",
		"qos", "maxPayloadSizeBytes", "minPackSendDelayMS", "minPackSizeToSend",
		"checkConnectorsConfigurationInSeconds", "handleDeviceRenaming", "ts")
	if file.Object("grpc").Bool("enabled", false) {
		im.Say(convert.NotImported, "grpc", "connectors in other processes cannot attach")
	}
	for _, entry := range file.Objects("connectors") {
		im.listedConnector(entry, inherited)
	}
	im.reportUnused(file, filepath.Base(file.File()),
		"Tidegate has its own buffer on disk, and does not take over the old one's backlog", "storage")
	return inherited
}

func (im *importer) listedConnector(entry convert.Object, inherited strategy) {
	c := connector{
		name:     entry.Text("name", ""),
		kind:     strings.ToLower(entry.Text("type", "")),
		strategy: im.strategy(entry, inherited),
	}
	entry.Require("type")
	if _, ok := im.importableKind(c); !ok {
		return
	}
	class := entry.Text("class", "")
	if class != "" && !strings.HasSuffix(class, "SerialConnector") && !strings.HasSuffix(class, "ModbusConnector") {
		im.connectors++
		im.Say(convert.NotImported, "connector "+c.name, "its class %s is Python code", class)
		return
	}
	entry.Require("configuration")
	file, err := im.open(beside(entry, entry.Text("configuration", "")))
	if err != nil {
		entry.Errorf("configuration", "%v", err)
	} else if im.markRead(file) {
		im.connectorFile(file, c)
	}
	im.reportUnused(entry, "connector "+c.name, onlyForPython,
		"id", "key", "logLevel", "configVersion", "ts")
}

// beside resolves a path that a file names.
func beside(o convert.Object, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	path, _ = filepath.Abs(filepath.Join(filepath.Dir(o.File()), path))
	return path
}

func (im *importer) login(tb convert.Object) (login convert.Map, secure bool) {
	security := tb.Object("security")
	if len(security.Keys()) == 0 && tb.Has("provisioning") {
		security = tb.Object("provisioning")
		login = im.provisioning(security)
	} else {
		kind := security.Text("type", "")
		if token := security.Text("accessToken", ""); token != "" && kind != "usernamePassword" {
			login.Set("token", token)
		} else {
			login.Set("client_id", security.Text("clientId", ""))
			login.Set("username", security.Text("username", ""))
			login.Set("password", security.Text("password", ""))
		}
		if len(login) == 0 && !security.Has("cert") {
			tb.Errorf("security", "holds no login; add the one that the TB_GW_* variables give")
		}
	}
	var tls convert.Map
	for _, key := range []struct{ theirs, ours string }{{"caCert", "ca_file"}, {"cert", "cert_file"}, {"privateKey", "key_file"}} {
		if path := security.Text(key.theirs, ""); path != "" {
			tls.Set(key.ours, beside(tb, path))
		}
	}
	login.Set("tls", tls)
	if security.Bool("insecure", false) {
		im.Say(convert.Differs, security.Path+".insecure",
			"the server's certificate is always verified; set `tls.server_name` if it names another host")
	}
	secure = security.Bool("tls", false) || tls != nil
	im.reportUnused(security, security.Path, "they belong to another kind of login, or only served the Python gateway",
		"accessToken", "clientId", "username", "password", "checkCertPeriod", "certificateDaysLeft")
	return login, secure
}

// provisioning takes the credentials that the Python gateway has been given, since a name is provisioned only once.
func (im *importer) provisioning(o convert.Object) (login convert.Map) {
	o.Require("provisionDeviceKey", "provisionDeviceSecret")
	provision := convert.Map{"key", o.Text("provisionDeviceKey", ""), "secret", o.Text("provisionDeviceSecret", "")}
	im.gatewayName = o.Text("deviceName", "")
	provision.Set("name", im.gatewayName)
	kind := strings.ToUpper(o.Text("type", ""))
	switch {
	case strings.Contains(kind, "BASIC"):
		provision.Set("credentials", "basic")
	case strings.Contains(kind, "X509"):
		im.Say(convert.Differs, o.Path+".type",
			"a token is registered; for a certificate, set `credentials: x509` and name it under `tls`")
	}
	if given, err := im.open(beside(o, ".credentials")); err == nil {
		login.Set("token", given.Text("accessToken", ""))
		login.Set("client_id", given.Text("clientId", ""))
		login.Set("username", given.Text("username", ""))
		login.Set("password", given.Text("password", ""))
	}
	if login != nil {
		im.Say(convert.Note, o.Path, "the gateway has been provisioned already, so the login is that in .credentials")
		return login
	}
	im.Say(convert.Note, o.Path,
		"no login was found in .credentials; if the gateway's device exists already, replace `provision` with its credentials")
	// The Python gateway sends each device's name as it is.
	return convert.Map{"provision", provision, "device_name", "{device}"}
}

func limits(tb convert.Object) (all convert.Map) {
	limit := func(key string) string {
		text := tb.Text(key, "")
		if strings.HasPrefix(text, "DEFAULT_") {
			return ""
		}
		return text
	}
	rates := func(messagesKey, telemetryKey, pointsKey string) (scope convert.Flow) {
		scope.Set("messages", limit(messagesKey))
		scope.Set("telemetry", limit(telemetryKey))
		scope.Set("points", limit(pointsKey))
		return scope
	}
	all.Set("gateway", rates("messagesRateLimits", "rateLimits", "dpRateLimits"))
	all.Set("devices", rates("deviceMessagesRateLimits", "deviceRateLimits", "deviceDpRateLimits"))
	return all
}

func (im *importer) statistics(o convert.Object) {
	period := time.Duration(o.Int("statsSendPeriodInSeconds", 60, 1, 1<<30)) * time.Second
	if !o.Bool("enable", true) {
		period = 0
	}
	if period != time.Minute {
		im.uplink.Set("statistics", period)
	}
	im.reportUnused(o, o.Path, "statistics run no shell commands", "customStatsSendPeriodInSeconds")
}
