# A boiler for a SCADA host and for Home Assistant. See docs/sparkplug.md and docs/home-assistant.md.
devices:
  boiler:
    modbus: {url: "tcp://192.0.2.10:502"}
    poll: 5s
    points:
      temp:     {input: 0, type: int16, scale: 0.1, unit: °C}
      setpoint: {holding: 40, writable: true, min: 5, max: 90, unit: °C}
      pump:     {coil: 0, writable: true}

uplinks:
  scada:
    sparkplug: {url: "mqtts://broker.example", group: plant, primary_host: scada-1}
  home:
    mqtt: {url: "mqtt://192.0.2.11", home_assistant: true}
