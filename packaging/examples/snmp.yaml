# A UPS and a router's port, over SNMP. Copy snmp-profiles.yaml into the same folder as the config.
include: [snmp-profiles.yaml]

devices:
  ups:
    profile: ups
    snmp: {url: "udp://192.0.2.21:161", community: public}
  wan:
    profile: interface
    snmp: {url: "udp://192.0.2.1:161", community: public, row: eth0}
