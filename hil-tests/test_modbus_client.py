"""Our client, against pymodbus and libmodbus and against devices that misbehave."""

import socket
import struct
import time

import pytest
from pymodbus.client.mixin import ModbusClientMixin
from pymodbus.simulator import DataType, SimData, SimDevice

from support import PATIENCE, wait_for
from support.modbus import libmodbus_server, pymodbus_server

KINDS = ModbusClientMixin.DATATYPE
INPUTS = [
    *ModbusClientMixin.convert_to_registers(12.5, KINDS.FLOAT32),
    *ModbusClientMixin.convert_to_registers(-123456789, KINDS.INT32, word_order="little"),
    *ModbusClientMixin.convert_to_registers(2**64 - 3, KINDS.UINT64),
    *ModbusClientMixin.convert_to_registers(0.1, KINDS.FLOAT64, word_order="little"),
    *ModbusClientMixin.convert_to_registers(-215, KINDS.INT16),
    0x0A04,
]
REGISTERS = """
[device.d.registers]
float = { input = 0, type = "f32" }
swapped = { input = 2, type = "i32", order = "CDAB" }
huge = { input = 4, type = "u64" }
double = { input = 8, type = "f64", order = "CDAB" }
scaled = { input = 12, type = "i16", scale = 0.5 }
flag = { input = 13, bit = 2 }
nibble = { input = 13, bit = 8, bits = 4 }
odd = { discrete = 12 }
even = { discrete = 13 }
missing = { input = 1000, poll = "1s" }

one = { holding = 0, type = "i16", write = true }
many = { holding = 1, type = "f32", order = "CDAB", write = true }
coil = { coil = 3, write = true }
coils = { coil = 4, write = true, write-function = 15 }
word0 = { holding = 0 }
word12 = { holding = 1, type = "u32" }
coil3 = { coil = 3 }
coil4 = { coil = 4 }
"""
OUTPUTS = {"d.one": -2, "d.many": 12.34, "d.coil": 1, "d.coils": 1}
PATIENT = '[cycle]\nstall = "1min"\n'
RUN, STOP = bytes.fromhex("01 06 20 00 00 01 43 CA"), bytes.fromhex("01 06 20 00 00 00 82 0A")
READ, SEVEN = bytes.fromhex("01 03 00 00 00 01 84 0A"), bytes.fromhex("01 03 02 00 07 F9 86")


def device(bus, timing):
    return f'{PATIENT}[bus.line]\n{bus}\n[device.d]\nbus = "line"\nprotocol = "modbus"\naddress = 1\n{timing}\n'


def uart(path):
    return f'uart = "{path}"\nbaud = 115200'


def outputs(names):
    return "".join(f'[signal."{name}"]\nsafe = 0\nlease = "1min"\n' for name in names)


def pymodbus_device():
    def bits(values):
        return [SimData(0, values=values, datatype=DataType.BITS)]

    def words(values):
        return [SimData(0, values=values, datatype=DataType.REGISTERS)]

    discrete = [bool(word & 1) for word in INPUTS] + [False] * 2
    return SimDevice(1, (bits([False] * 16), bits(discrete), words([0] * 8), words(INPUTS)))


@pytest.mark.parametrize("framing", ["rtu", "tcp"])
@pytest.mark.parametrize("peer", ["pymodbus", "libmodbus"])
def test_every_function_and_type_agrees_with(peer, framing, tactd, cable, cleanup, folder):
    line = cable() if framing == "rtu" else None
    far = line and line.far
    server = pymodbus_server(pymodbus_device(), far) if peer == "pymodbus" else libmodbus_server(INPUTS, far, folder)
    port = cleanup.enter_context(server)
    bus = uart(line.near) if line else f'tcp = "127.0.0.1:{port}"'
    daemon = tactd(device(bus, 'poll = "20ms"\nreply-timeout = "5s"\ntimeout = "1min"') + REGISTERS + outputs(OUTPUTS))
    client = daemon.client()

    read = {"float": 12.5, "swapped": -123456789, "huge": 2**64 - 3, "double": 0.1, "scaled": -107.5}
    for name, value in (read | {"flag": 1, "nibble": 10, "odd": 1, "even": 0}).items():
        client.wait_for_value(f"d.{name}", value)
    client.wait_for_state("d.missing", "invalid")
    wait_for(lambda: "illegal data address" in daemon.log(), "the exception in the log")

    client.set(OUTPUTS)
    high, low = struct.unpack(">HH", struct.pack(">f", 12.34))
    stored = {"d.word0": 0xFFFE, "d.word12": low << 16 | high, "d.coil3": 1, "d.coil4": 1}
    for name, value in stored.items():
        client.wait_for_value(name, value)
    client.call("release")
    for name in stored:
        client.wait_for_value(name, 0)
    assert daemon.stop() == 0


@pytest.mark.parametrize("ending", ["sigterm", "client dies"])
def test_a_drive_is_stopped_while_a_read_is_pending(ending, tactd, pty):
    line = pty()
    registers = "[device.d.registers]\nrun = { holding = 0x2000, write = true }\nspeed = { holding = 0 }\n"
    timing = 'poll = "10ms"\nreply-timeout = "1min"\ntimeout = "10min"'
    daemon = tactd(device(uart(line.path), timing) + registers + outputs(["d.run"]))
    client = daemon.client()

    def serve_until(wanted):
        while (request := wait_for(lambda: line.read(0.1), "a request")) != wanted:
            line.write(SEVEN if request == READ else request)

    serve_until(READ)
    client.set({"d.run": 1})
    line.write(SEVEN)
    serve_until(RUN)
    line.write(RUN)
    serve_until(READ)

    if ending == "sigterm":
        daemon.process.terminate()
    else:
        client.close()
    assert line.read_until(STOP) == STOP
    line.write(STOP)
    if ending == "sigterm":
        assert daemon.process.wait(PATIENCE) == 0


def test_no_gap_is_cut_short(tactd, pty):
    line = pty()
    tactd(device(uart(line.path), 'poll = "1ms"\nreply-timeout = "1min"') + "registers.speed = { holding = 0 }")
    line.read_until(READ)
    for _ in range(200):
        answered = time.monotonic()
        line.write(SEVEN)
        line.read_until(READ)
        assert time.monotonic() - answered >= 0.00175


def test_a_silent_unit_and_a_subscriber_that_stops_reading_do_not_hold_up_another_bus(tactd, pty):
    line, can = pty(), pty("can")
    daemon = tactd(
        device(uart(line.path), 'poll = "10ms"\nreply-timeout = "1s"')
        + f"""
        registers.speed = {{ holding = 0 }}
        [bus.can]
        slcan = "{can.path}"
        [device.drive]
        bus = "can"
        protocol = "can"
        message.Command = {{ id = 0x201, send = "10ms", fields.speed = {{ byte = 0, type = "u32be" }} }}
        [signal."drive.Command.speed"]
        rule = "prev(drive.Command.speed, 0) + 1"
        safe = 0
        autostart = true
        """
    )
    client, subscriber = daemon.client(), daemon.client()
    subscriber.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    subscriber.call("watch", signals=["*"])
    line.read_until(READ)
    can.read_until(b"t2014")
    can.read_until(b"\r")

    counts, end = [], time.monotonic() + 3
    while time.monotonic() < end:
        counts.append(int(can.read_until(b"\r")[5:-1], 16))
    # Each frame tells in which cycle it was made. One every other cycle means none was held back or sent from a queue.
    steps = {after - before for before, after in zip(counts, counts[1:], strict=False) if before}
    assert steps <= {1, 2, 3} and len(counts) > 150
    assert client.bus("line")["errors"] >= 1
