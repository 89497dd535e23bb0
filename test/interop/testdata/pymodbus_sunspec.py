"""A SunSpec device on pymodbus, laid out from the definitions in a folder.

usage: pymodbus_sunspec.py PORT BASE FOLDER EXPECTED

It writes to EXPECTED, as JSON, the value of each implemented point by model
and name. Every fifth point that is not mandatory is not implemented.
"""
import glob
import itertools
import json
import sys

from pymodbus.constants import Endian
from pymodbus.datastore import ModbusSequentialDataBlock, ModbusServerContext, ModbusSlaveContext
from pymodbus.payload import BinaryPayloadBuilder
from pymodbus.server import StartTcpServer

port, base, folder, expected_path = sys.argv[1:]
serial = itertools.count(1)


def count_for(name):
    return {"NPt": 4, "NCrv": 3}.get(name, 2)


def count_names(group):
    for inner in group.get("groups", []):
        yield inner.get("count")
        yield from count_names(inner)


def encode(point, value):
    """Returns the registers of a value. None stands for "not implemented"."""
    kind, size = point["type"], point["size"]
    builder = BinaryPayloadBuilder(byteorder=Endian.Big, wordorder=Endian.Big)
    bits = 16 * size
    if kind == "string":
        builder.add_string((value or "").ljust(2 * size, "\0"))
    elif kind in ("ipaddr", "ipv6addr", "eui48", "pad"):
        return [value or (0xFFFF if kind == "eui48" else 0)] * size
    elif kind.startswith("float"):
        getattr(builder, f"add_{bits}bit_float")(float("nan") if value is None else value)
    elif kind.startswith("int") or kind == "sunssf":
        getattr(builder, f"add_{bits}bit_int")(-(2 ** (bits - 1)) if value is None else value)
    else:
        lacking = 0 if kind.startswith("acc") else 2**bits - 1
        getattr(builder, f"add_{bits}bit_uint")(lacking if value is None else value)
    return builder.to_registers()


def choose(point, counts):
    """Returns what a point holds, and what a client should make of it."""
    kind, n = point["type"], next(serial) % 30000 + 1
    if point["name"] in counts:
        return count_for(point["name"]), count_for(point["name"])
    if kind == "sunssf":
        return -1, -1
    if kind == "pad" or point["size"] > 125 or n % 5 == 0 and point.get("mandatory") != "M":
        return None, None
    if kind == "string":
        return str(n % 100), str(n % 100)
    if kind in ("ipaddr", "ipv6addr", "eui48"):
        return n, f"{n:04x}" * point["size"]
    if kind.startswith("enum") and point.get("symbols") and "sf" not in point:
        return point["symbols"][0]["value"], point["symbols"][0]["name"]
    raw = -n if kind.startswith("int") else n
    exponent = point.get("sf", 0)
    return raw, float(f"{raw}e{-1 if isinstance(exponent, str) else exponent}")


def lay_out(group, prefix, counts, expected):
    registers = []
    for point in group.get("points", [])[0 if prefix else 2 :]:
        held, shown = choose(point, counts)
        registers += encode(point, held)
        if shown is not None:
            expected[prefix + point["name"]] = shown
    for inner in group.get("groups", []):
        if "count" not in inner:
            registers += lay_out(inner, f"{prefix}{inner['name']}_", counts, expected)
            continue
        fixed = isinstance(inner["count"], int) and inner["count"]
        for i in range(fixed or count_for(inner["count"])):
            registers += lay_out(inner, f"{prefix}{inner['name']}_{i + 1}_", counts, expected)
    return registers


chain = [0x5375, 0x6E53]
expected = {}
for path in sorted(glob.glob(folder + "/model_*.json")):
    with open(path, encoding="utf-8") as file:
        model = json.load(file)
    values = expected.setdefault(model["id"], {})
    body = lay_out(model["group"], "", set(count_names(model["group"])), values)
    chain += [model["id"], len(body)] + body
with open(expected_path, "w", encoding="utf-8") as file:
    json.dump(expected, file)

unit = ModbusSlaveContext(hr=ModbusSequentialDataBlock(int(base), chain + [0xFFFF, 0]), zero_mode=True)
StartTcpServer(context=ModbusServerContext(slaves={1: unit}, single=False), address=("127.0.0.1", int(port)))
