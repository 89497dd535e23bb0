# One config for many cloned cards, which enrol with tidegate-hub. See docs/fleet-enrolment.md.
# It has no gateway.name, so that each card names itself after its board.
uplinks:
  hub:
    allow: [config]              # lets the hub's operator send each site its own config
    grpc:
      url: grpcs://hub.example:7443
      token: paste-the-enrolment-token-here    # from: tidegate-hub enrol issue --count 50
