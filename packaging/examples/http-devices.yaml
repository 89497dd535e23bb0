# Devices with a web interface. See docs/http-devices.md.
devices:
  relay:                         # JSON, and a switch that is set by a GET
    http: {url: "http://192.0.2.22/status", username: admin, password: change-me}
    poll: 5s
    points:
      power: {json: "meters[0].power", unit: W}
      pump:  {json: "relays[0].ison", as: bool, writable: true, write: "/relay/0?turn={value}", commands: {true: "on", false: "off"}}
  boiler:                        # XML from a server that states no length, and a setpoint in tenths
    http: {url: "http://192.0.2.23/state.xml", end: "</state>"}
    poll: 30s
    points:
      flow: {match: "<flow>(.*?)</flow>", unit: °C, valid: {min: -20, max: 120}}
      setpoint: {writable: true, min: 20, max: 80, divide: 10, write: /api/setpoint, method: PUT, command: '{"tenths":{value}}'}
  door:                          # sends {"open":true,"battery":87} to /door when something changes
    http:
      push: {listen: "0.0.0.0:8081", token: change-this-token, offline_after: 25h}
    points:
      open:    {as: bool}
      battery: {unit: "%"}
