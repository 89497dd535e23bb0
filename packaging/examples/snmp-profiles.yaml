# Profiles for SNMP devices, to be listed under `include`. snmp.yaml shows their use.
profiles:
  # A UPS with the standard UPS-MIB (RFC 1628). The input and output are those of its first phase.
  ups:
    poll: 10s
    points:
      manufacturer:     {oid: 1.3.6.1.2.1.33.1.1.1.0, as: text, send: attribute}
      model:            {oid: 1.3.6.1.2.1.33.1.1.2.0, as: text, send: attribute}
      battery:          {oid: 1.3.6.1.2.1.33.1.2.1.0, enum: {1: unknown, 2: normal, 3: low, 4: depleted}}
      on_battery_for:   {oid: 1.3.6.1.2.1.33.1.2.2.0, unit: s, valid: {min: 0}}
      runtime:          {oid: 1.3.6.1.2.1.33.1.2.3.0, unit: min, valid: {min: 0}}
      charge:           {oid: 1.3.6.1.2.1.33.1.2.4.0, unit: "%", valid: {min: 0, max: 100}}
      battery_voltage:  {oid: 1.3.6.1.2.1.33.1.2.5.0, unit: V, scale: 0.1, valid: {min: 0}}
      input_frequency:  {oid: 1.3.6.1.2.1.33.1.3.3.1.2.1, unit: Hz, scale: 0.1, valid: {min: 0}}
      input_voltage:    {oid: 1.3.6.1.2.1.33.1.3.3.1.3.1, unit: V, valid: {min: 0}}
      source:
        oid: 1.3.6.1.2.1.33.1.4.1.0
        enum: {1: other, 2: none, 3: normal, 4: bypass, 5: battery, 6: booster, 7: reducer}
      output_frequency: {oid: 1.3.6.1.2.1.33.1.4.2.0, unit: Hz, scale: 0.1, valid: {min: 0}}
      output_voltage:   {oid: 1.3.6.1.2.1.33.1.4.4.1.2.1, unit: V, valid: {min: 0}}
      output_current:   {oid: 1.3.6.1.2.1.33.1.4.4.1.3.1, unit: A, scale: 0.1, valid: {min: 0}}
      output_power:     {oid: 1.3.6.1.2.1.33.1.4.4.1.4.1, unit: W, valid: {min: 0}}
      load:             {oid: 1.3.6.1.2.1.33.1.4.4.1.5.1, unit: "%", valid: {min: 0, max: 200}}
      alarms:           {oid: 1.3.6.1.2.1.33.1.6.1.0, as: number}

  # One network interface (IF-MIB, RFC 2863), found by its ifName, which the device gives as `row`.
  # Its 64-bit counters need version 2c or 3.
  interface:
    poll: 1m
    points:
      state:
        oid: 1.3.6.1.2.1.2.2.1.8
        row_by: 1.3.6.1.2.1.31.1.1.1.1
        enum: {1: up, 2: down, 3: testing, 4: unknown, 5: dormant, 6: not_present, 7: lower_layer_down}
      speed:        {oid: 1.3.6.1.2.1.31.1.1.1.15, row_by: 1.3.6.1.2.1.31.1.1.1.1, as: number, unit: Mbit/s}
      bytes_in:     {oid: 1.3.6.1.2.1.31.1.1.1.6, row_by: 1.3.6.1.2.1.31.1.1.1.1, as: number, unit: B}
      bytes_out:    {oid: 1.3.6.1.2.1.31.1.1.1.10, row_by: 1.3.6.1.2.1.31.1.1.1.1, as: number, unit: B}
      rate_in:      {oid: 1.3.6.1.2.1.31.1.1.1.6, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: rate, scale: 8, round: 0, unit: bit/s}
      rate_out:     {oid: 1.3.6.1.2.1.31.1.1.1.10, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: rate, scale: 8, round: 0, unit: bit/s}
      errors_in:    {oid: 1.3.6.1.2.1.2.2.1.14, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: increase}
      errors_out:   {oid: 1.3.6.1.2.1.2.2.1.20, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: increase}
      discards_in:  {oid: 1.3.6.1.2.1.2.2.1.13, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: increase}
      discards_out: {oid: 1.3.6.1.2.1.2.2.1.19, row_by: 1.3.6.1.2.1.31.1.1.1.1, counter: increase}
