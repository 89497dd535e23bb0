# Devices that publish on a broker on the site. See docs/mqtt-devices.md.
profiles:
  site:
    mqtt: {url: "mqtt://127.0.0.1:1883"}

devices:
  plug:                          # JSON on one topic, a switch on others, and a last will
    profile: site
    mqtt:
      topic: tele/plug/SENSOR
      availability: {topic: tele/plug/LWT, offline: Offline}
    points:
      power:  {json: ENERGY.Power, unit: W}
      energy: {json: ENERGY.Total, unit: kWh}
      relay:  {topic: stat/plug/POWER, as: bool, writable: true, publish: cmnd/plug/POWER}
  valve:
    profile: site
    mqtt: {topic: site/valve/state}
    points:
      position: {json: position, as: number, writable: true, min: 0, max: 100, publish: site/valve/set, command: '{"position":{value}}'}
  rooms:                         # rooms/kitchen, rooms/hall, ..., with a topic for each value
    profile: site
    mqtt: {topic: "home/{device}/{point}", offline_after: 15m}
  lora:                          # the device and the time are in the message
    profile: site
    mqtt: {topic: "application/+/device/+/event/up", device: deviceInfo.deviceName, time: time}
    points:
      moisture: {json: object.moisture, unit: "%"}
      rssi:     {json: "rxInfo[0].rssi", unit: dBm}
  radio:                         # its times have no zone, as in "2027-01-02 12:00:00"
    profile: site
    mqtt: {topic: rtl_433/events, device: id, time: time, timezone: UTC, offline_after: 1h}
