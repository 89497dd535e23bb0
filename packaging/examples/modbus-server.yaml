# Lets an HMI on this machine read a meter that the gateway polls, and change a setpoint.
# `tidegate registers` prints the addresses. Try: mbpoll -0 -1 -p 1502 -r 0 -t 4:float -B 127.0.0.1
devices:
  meter:
    modbus: {url: "rtu:///dev/ttyUSB0", unit: 1}
    points:
      voltage: {input: 0, type: float32, unit: V}
  station:
    variables: {}
    points:
      setpoint: {initial: 60, min: 20, max: 90, unit: "%", writable: true}

modbus_server:
  listen: 127.0.0.1:1502
  # To serve the site's network instead:
  # listen: ":502"
  # clients: [192.0.2.50]
  units:
    1:
      points:
        - {device: station, point: setpoint, holding: 0, type: float32, writable: true}
        - {device: meter, point: voltage, input: 0, scale: 0.1, no_value: 0xFFFF}
    7: {device: meter}
