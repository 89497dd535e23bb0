# One boiler, sent three ways. `tidegate check` shows a sample of each.
devices:
  boiler:
    modbus: {url: "tcp://192.0.2.10:502"}
    points:
      temp: {holding: 0, type: int16, scale: 0.1, unit: "°C"}
      pressure: {holding: 1, scale: 0.01, unit: bar}

uplinks:
  # A customer's own format, with one publication for each reading.
  customer:
    mqtt:
      url: mqtts://broker.example
      shape:
        topic: "acme/{{ $device }}/data"
        body: {id: "{{ $device }}", at: "{{ $time }}", celsius: "{{ temp }}"}
        events: off

  # A web service that takes a list of single values.
  service:
    http:
      url: https://api.example/v1/measurements
      token: change-me
      linger: 10s
      shape:
        each: value
        body: {name: "{{ $device }}.{{ $point }}", value: "{{ $value }}", unit: "{{ $unit }}", at: "{{ $time }}"}
        batch: {site: "{{ $gateway }}", measurements: "{{ $batch }}"}

  # A local database that gets everything.
  influx:
    http: {url: "http://192.0.2.30:8086/write?db=plant", format: influx}
