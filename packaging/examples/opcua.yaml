# Two OPC UA servers. See docs/opcua.md.
devices:
  press:                         # signed and encrypted; `tidegate doctor` prints the fingerprint to put here
    poll: 1s
    opcua:
      url: opc.tcp://192.0.2.20:4840
      fingerprint: 5f0c1d6e0b7a49c38d2e6f1a9b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d5e
    points:                      # `tidegate scan opc.tcp://192.0.2.20:4840` lists these
      speed:  {node: "nsu=urn:press;s=Speed", unit: rpm, valid: {min: 0, max: 3000}}
      name:   {path: Press/Name, send: attribute}
      zones:  {path: Press/Zones}
      zone_1: {path: Press/Zones, index: 0}
      target: {node: "nsu=urn:press;s=Count", scale: 0.1, writable: true, min: 0, max: 90}

  oven:                          # an open server, which reports changes
    poll: 250ms
    opcua: {url: "opc.tcp://192.0.2.21:4840", security: none, subscribe: true, refresh: 5m}
    points:
      speed: {path: Oven/Speed}
