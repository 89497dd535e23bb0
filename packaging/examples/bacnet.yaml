# An air handler on BACnet/IP, and a room controller on MS/TP behind it. See docs/bacnet.md.
devices:
  ahu:
    bacnet: {url: "udp://192.0.2.24:47808", device: 1234, subscribe: true}
    poll: 1m                     # changes come at once, and the polls make good any that were lost
    points:
      supply: {object: "analog-input:1", unit: °C}
      frost:  {object: "binary-input:1"}
      fan:
        object: "binary-output:1"
        writable: true
        priority: 10
        permissive: {when: "!frost", safe: [false]}
      fan_auto:                  # write true to hand the fan back to the controller's own program
        releases: fan
        writable: true
        permissive: {when: "!frost"}
  room:
    bacnet: {url: "udp://192.0.2.24:47808", device: 2005, network: 2001, mac: 5}
    poll: 30s
    points:
      temperature: {object: "analog-input:1", unit: °C}
      setpoint:    {object: "analog-value:1", unit: °C, writable: true, priority: 16, min: 16, max: 26}
      mode:        {object: "multi-state-value:1", enum: {1: away, 2: standby, 3: comfort}}
