# Meters on wired M-Bus. See docs/mbus.md.
devices:
  heat:                          # every record, each hour
    mbus: {url: "tcp://192.0.2.25:10001", address: 5}
  water:
    poll: 6h
    mbus: {url: /dev/ttyUSB0, secondary: "12345678"}
    points:                      # leave these out, and `tidegate read water` lists the records
      litres: {record: volume_m3, scale: 1000, unit: l}
      volume_flow_m3h: {}
