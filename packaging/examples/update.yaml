# Software updates from a hub or a URL. See docs/updates.md.
update:
  # Put the second line of your own minisign.pub here. Nobody has the secret key to this one.
  keys: ["RWTJTNFzB1RIItCWTtS4LYpP/WXbHKofW8h86Jad17kuhhG/NXDP4I4h"]

uplinks:
  hub:
    allow: [update]
    grpc: {url: "grpcs://hub.example:7443", token: "${HUB_TOKEN}"}
