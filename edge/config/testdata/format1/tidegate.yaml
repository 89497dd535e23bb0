gateway: {name: plant-7, state_dir: state}
devices:
  boiler: {modbus: {url: "tcp://127.0.0.1:1"}, points: {temp: {holding: 0}}}
uplinks:
  cloud:
    allow: [config]
    mqtt: {url: "mqtt://127.0.0.1:18837", username: plant-7, password: first-password}
  backup:
    mqtt: {url: "mqtt://127.0.0.1:18837", client_id: backup, prefix: backup, password: backup-password, username: b}
