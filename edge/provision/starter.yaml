# yaml-language-server: $schema=/usr/share/tidegate/tidegate.schema.json
#
# Tidegate's config. Every section is optional: remove the # from the lines that you need.
#   tidegate check        lists the mistakes in this file
#   tidegate read DEVICE  polls one device once
#   tidegate reload       applies this file to the running gateway
#   tidegate doctor       checks ports, clock, disk and uplinks

#gateway:
#  name: plant-7                  # if left out, the host name and a suffix from the board

# What a kind of device has. Addresses are those on the wire: a manual's 40001 is `holding: 0`.
#profiles:
#  boiler:
#    poll: 1s
#    points:
#      temp:     {input: 0, type: float32, order: CDAB, unit: °C}
#      state:    {holding: 20}    # uint16 unless stated
#      setpoint: {holding: 40, type: int16, scale: 0.1, writable: true, min: 5, max: 90}

#devices:
#  boiler-1:
#    profile: boiler
#    modbus: {url: "tcp://192.0.2.10:502", unit: 1}
#  boiler-2:
#    profile: boiler
#    modbus: {url: "rtu:///dev/ttyUSB0", baud: 9600, parity: none, unit: 2}
#  door:
#    priority: high
#    gpio: {}
#    points:
#      open: {line: GPIO17, pull: up, debounce: 20ms}

# Rules run on the gateway, with or without the cloud. Messages start in `main`.
#rules:
#  main:
#    - alarm: {type: overheat, when: temp > 85, clear: temp < 80, hold: 5s}
#      for: [boiler]

# Messages wait here until every uplink has them.
#buffer: {max_size: 1GiB}

# Readings, alarms and writes are kept on the card, for the page's trends and `tidegate history DEVICE`.
history: {max_size: 256MiB}

# A ${NAME} comes from secrets.yaml beside this file, or from the environment.
#uplinks:
#  cloud:
#    mqtt: {url: "mqtts://broker.example:8883", username: plant-7, password: "${MQTT_PASSWORD}"}
