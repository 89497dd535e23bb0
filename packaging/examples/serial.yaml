# Serial sensors. See docs/serial.md.
profiles:
  pms5003:                       # Plantower dust sensor: 32-byte binary frames
    poll: 10s
    serial:
      frame:
        start: [0x42, 0x4D]
        length_field: {at: 2, type: uint16, plus: 4}
        checksum: {type: sum16}
        max: 32
    points:
      pm1:   {at: 10, unit: µg/m³}
      pm2_5: {at: 12, unit: µg/m³}
      pm10:  {at: 14, unit: µg/m³}

  mh-z19:                        # Winsen CO2 sensor: binary request and reply
    poll: 10s
    serial:
      request: [0xFF, 0x01, 0x86, 0, 0, 0, 0, 0, "{checksum}"]
      frame: {start: [0xFF, 0x86], length: 9, checksum: {type: lrc8, from: 1}}
    points:
      co2: {at: 2, unit: ppm}

  scale:                         # sends lines such as "ST,GS,+  12.50kg"
    points:
      weight: {field: 3, unit: kg, bad: '^OL'}
      stable: {field: 1, equals: ST}
      tare:   {writable: true, command: "T\r\n"}

devices:
  gps:                           # on a Pi's header; docs/serial.md has the lines for config.txt
    poll: 10s
    serial: {port: /dev/ttyAMA0, format: nmea}
  grid:
    poll: 10s
    serial: {port: /dev/ttyUSB0, format: dsmr}
  linky:                         # in standard mode; without baud, in historic mode
    poll: 10s
    serial: {port: /dev/ttyUSB6, baud: 9600, format: linky}
  household:                     # an optical head on a meter that sends by itself
    poll: 10s
    serial: {port: /dev/ttyUSB7, format: iec62056-21}
  solar:
    poll: 30s
    serial: {port: /dev/ttyUSB1, format: vedirect}
  dust:
    profile: pms5003
    serial: {port: /dev/ttyUSB2}
  air:
    profile: mh-z19
    serial: {port: /dev/ttyUSB3}
  platform:
    profile: scale
    serial: {port: /dev/ttyUSB4, data_bits: 7, parity: even}
  supply:                        # a SCPI power supply, asked for each value in turn
    serial: {port: /dev/ttyUSB5}
    points:
      volts:  {request: "MEAS:VOLT?\n", unit: V}
      amps:   {request: "MEAS:CURR?\n", unit: A}
      limit:  {request: "VOLT?\n", writable: true, min: 0, max: 30, command: "VOLT {value}\n"}
      output: {request: "OUTP?\n", as: bool, writable: true, command: "OUTP {value}\n"}
