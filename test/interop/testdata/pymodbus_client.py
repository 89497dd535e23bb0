"""A pymodbus client, which checks the site of modbus_server_test.go.

usage: pymodbus_client.py TARGET

TARGET is a port on 127.0.0.1, or a serial device. pymodbus itself encodes and decodes the values.
"""
import sys

from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.constants import Endian
from pymodbus.payload import BinaryPayloadBuilder, BinaryPayloadDecoder

target = sys.argv[1]
if target.startswith("/"):
    client = ModbusSerialClient(target, baudrate=19200, timeout=5)
else:
    client = ModbusTcpClient("127.0.0.1", port=int(target), timeout=30)
assert client.connect()


def expect(got, want):
    assert got == want, f"got {got}, want {want}"


def float32(number):
    builder = BinaryPayloadBuilder(byteorder=Endian.Big, wordorder=Endian.Big)
    builder.add_32bit_float(number)
    return builder.to_registers()


inputs = client.read_input_registers(0, 10, slave=1).registers
decoder = BinaryPayloadDecoder.fromRegisters(inputs, byteorder=Endian.Big, wordorder=Endian.Little)
expect(decoder.decode_64bit_int(), -0x0102030405060709)
expect(decoder.decode_32bit_float(), 21.5)
expect(decoder.decode_string(8), b"line 1\0\0")

expect(client.write_registers(0, float32(33.25), slave=1).isError(), False)
expect(client.write_registers(0, float32(95), slave=1).exception_code, 3)
expect(client.read_holding_registers(0, 2, slave=1).registers, float32(33.25))

expect(client.write_coils(0, [False, True], slave=1).isError(), False)
expect(client.read_coils(0, 2, slave=1).bits[:2], [False, True])
expect(client.write_coil(0, True, slave=1).isError(), False)
expect(client.read_discrete_inputs(0, 1, slave=1).bits[0], True)

expect(client.write_register(10, 33, slave=7).isError(), False)
expect(client.read_holding_registers(10, 1, slave=7).registers, [33])
expect(client.read_holding_registers(5000, 1, slave=7).exception_code, 2)
