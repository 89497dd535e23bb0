# Keeps a quarter of a year of readings on the card.
#   tidegate history boiler --since 1h --format csv
devices:
  boiler:
    modbus: {url: "tcp://192.0.2.10:502", unit: 1}
    poll: 10s
    points:
      temp: {input: 0, type: int16, scale: 0.1, unit: °C}

history:
  max_size: 256MiB
  max_age: 92d

uplinks:
  cloud:
    # allow: [history]    # lets the cloud have a range sent again
    mqtt: {url: "mqtts://broker.example"}
