# One config for many sites. The hub puts each site's own values in place of the variables.
#
#   tidegate-hub vars import fleet-sites.csv
#   tidegate-hub rollout start --select all --template fleet-template.yml --dry-run
#
# The gateway's name, `state_dir`, `allow` and `update` stay as its local file has them.
gateway:
  timezone: <% timezone %>

devices:
  boiler:
    modbus: {url: "tcp://<% boiler_ip %>"}
    poll: <% poll %>
    points:
      temp: {holding: 2, type: int16, scale: 0.1, unit: °C}

rules:
  main:
    - alarm: {type: overheat, when: temp > <% limit %>}

uplinks:
  hub:
    grpc:
      url: grpcs://hub.example:7443
      token: ${HUB_TOKEN}
  customer:
    mqtt:
      url: mqtts://broker.example
      username: <% gateway %>
      password: <% broker_password %>
      shape:
        topic: "acme/<% gateway %>/{{ $device }}"
        body: {celsius: "{{ temp }}"}
