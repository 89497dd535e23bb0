# A page on which an operator can change a setpoint and a mode, acknowledge alarms and see trends.
# From another machine: ssh -L 8080:127.0.0.1:8080 GATEWAY

http:
  listen: 127.0.0.1:8080
  password: ${HTTP_PASSWORD}
  operate: true

history: {}

devices:
  station:
    variables: {}
    points:
      mode:     {enum: [stop, auto, manual], initial: stop, writable: true}
      setpoint: {initial: 60, min: 20, max: 90, unit: "%", writable: true}

uplinks:
  cloud:
    mqtt: {url: "mqtts://broker.example"}
