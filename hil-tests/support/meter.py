"""A flow meter, played by pymodbus. The package does not import this, since pymodbus is slow to load."""

import asyncio
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pymodbus.server import ModbusSerialServer
from pymodbus.simulator import DataType, SimData, SimDevice

from .waiting import PATIENCE


@contextmanager
def flow_meter(port: Path, flow: Callable[[], float]) -> Iterator[None]:
    """Serves `flow()` at 115200 baud, as unit 1: an f32 in registers 0 and 1, with its low word first."""

    async def measure(_code: int, _start: int, _address: int, _count: int, registers: list[int], _new: object) -> None:
        registers[1], registers[0] = struct.unpack(">HH", struct.pack(">f", flow()))

    async def start() -> ModbusSerialServer:
        device = SimDevice(1, [SimData(0, count=2, datatype=DataType.REGISTERS)], action=measure)
        server = ModbusSerialServer(device, port=str(port), baudrate=115200)
        await server.serve_forever(background=True)
        return server

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(PATIENCE)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
