# Four meters and a heat pump on one RS-485 line, and a SunSpec inverter on the LAN.
profiles:
  meter:
    poll: 1s
    modbus: {url: "rtu:///dev/ttyUSB0", baud: 9600, parity: even}
    points:
      voltage: {register: 30001, type: float32, unit: V}
      power:   {register: 30013, type: float32, unit: W}
      energy:  {register: 30073, type: float32, unit: kWh, rising: true, poll: 1m}

devices:
  grid:        {profile: meter, modbus: {unit: 1}}
  flat-{unit}: {profile: meter, modbus: {unit: 2-4}}

  heat-pump:
    poll: 5s
    modbus: {url: "rtu:///dev/ttyUSB0", baud: 9600, parity: even, unit: 10, gap: 20ms, write_with: multiple}
    points:
      outside:    {input: 506, type: int16, scale: 0.1, no_value: 0x8000, unit: °C}
      compressor: {input: 2500, bit: 6}
      mode:       {holding: 1500, enum: {1: standby, 2: program, 3: comfort}, writable: true}
      setpoint:   {holding: 1501, type: int16, scale: 0.1, writable: true, min: 5, max: 30, skip_unchanged: true}

  # `tidegate import sunspec` prints all of an inverter's points.
  inverter:
    modbus: {url: "tcp://192.0.2.20:502", unit: 1, settle: 1s}
    sleeps: 20h
    points:
      model_103: {holding: 40070, valid: {min: 103, max: 103}, send: never, requires: length}
      length:    {holding: 40071, valid: {min: 50, max: 50}, send: never}
      power:     {holding: 40084, type: int16, exponent_from: power_sf, no_value: 0x8000, unit: W, optional: true, requires: model_103}
      power_sf:  {holding: 40085, type: int16, no_value: 0x8000, send: never}
