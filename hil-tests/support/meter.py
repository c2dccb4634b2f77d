"""A flow meter, played by pymodbus. The package does not import this, since pymodbus is slow to load."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pymodbus.simulator import DataType, SimData, SimDevice

from .modbus import pymodbus_server


@contextmanager
def flow_meter(port: Path, flow: Callable[[], float]) -> Iterator[None]:
    """Serves `flow()` at 115200 baud, as unit 1: an f32 in registers 0 and 1, with its low word first."""

    async def measure(_code: int, _start: int, _address: int, _count: int, registers: list[int], _new: object) -> None:
        registers[1], registers[0] = struct.unpack(">HH", struct.pack(">f", flow()))

    with pymodbus_server(SimDevice(1, [SimData(0, count=2, datatype=DataType.REGISTERS)], action=measure), port):
        yield
