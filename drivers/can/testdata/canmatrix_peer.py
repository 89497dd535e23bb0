"""Prints random frames of each DBC file that is named, with canmatrix's values, as one JSON line for each file."""
import json
import logging
import random
import sys

import canmatrix.formats

logging.disable(logging.CRITICAL)
output, sys.stdout = sys.stdout, sys.stderr  # canmatrix prints the lines that it cannot read


def random_data(frame, rng):
    """Mostly small numbers in half of the frames, so that multiplexers select something."""
    if rng.random() < 0.5:
        return bytes(rng.choice([0, 0, 1, 2, 3]) for _ in range(frame.size))
    return rng.randbytes(frame.size)


def is_misread(frame):
    """canmatrix follows only one of a frame's independent multiplexers, and drops one that is marked `m`."""
    outermost = [s for s in frame.signals if s.is_multiplexer and s.mux_val is None]
    return len(outermost) != 1 and any(s.mux_val is not None for s in frame.signals)


def encoding(path):
    with open(path, "rb") as file:
        return "cp1252" if "\ufffd" in file.read().decode(errors="replace") else "utf-8"


def sample(frame, data):
    values = {}
    for name, decoded in frame.decode(data).items():
        signal = decoded.signal
        values[name] = {
            "value": str(signal.float_factory(decoded.raw_value) * signal.factor + signal.offset),
            "named": decoded.raw_value in signal.values,
        }
    return {
        "message": frame.name,
        "id": frame.arbitration_id.id,
        "extended": bool(frame.arbitration_id.extended),
        "data": data.hex(),
        "values": values,
    }


for path in sys.argv[2:]:
    rng = random.Random(1)
    try:
        frames = canmatrix.formats.loadp_flat(path, dbcImportEncoding=encoding(path)).frames
    except Exception:
        frames = []
    samples = []
    for frame in frames:
        if is_misread(frame):
            continue
        for _ in range(int(sys.argv[1])):
            try:
                samples.append(sample(frame, random_data(frame, rng)))
            except Exception:
                break
    print(json.dumps(samples), file=output, flush=True)
