"""A PID holds a flow across two buses. python-can and cantools play the pump, and pymodbus the meter."""

import threading
import time
from pathlib import Path

import can
import cantools
import pytest

from support import wait_for
from support.meter import flow_meter

DBC = Path(__file__).parent / "data/pump.dbc"
LITRES_PER_RPM = 0.04
CONFIG = """
[cycle]
period = "25ms"
stall = "10s"

[bus.a]
{can}
bitrate = 500000

[bus.b]
uart = "{uart}"
baud = 115200

[device.pump]
bus = "a"
protocol = "can"
dbc = "{dbc}"
message.Status.timeout = "10s"
message.Command = {{ send = "50ms", fixed = {{ Mode = "SPEED" }} }}

[device.meter]
bus = "b"
protocol = "modbus"
address = 1
poll = "50ms"
reply-timeout = "2s"
timeout = "10s"
registers.flow = {{ input = 0, type = "f32", order = "CDAB", unit = "L/min" }}

[signal.flow_target]
min = 0
max = 120
lease = "120s"

[signal."pump.Command.Speed"]
rule = "pid(flow_target, meter.flow, kp = 5, ki = 35)"
safe = 0
"""


class Pump:
    """Its speed lags its command."""

    def __init__(self, bus):
        self.bus, self.database = bus, cantools.database.load_file(DBC)
        self.speed, self.commands, self.running = 0.0, [], True
        self.thread = threading.Thread(target=self.run)
        self.thread.start()

    def run(self):
        last = time.monotonic()
        while self.running:
            frame = self.bus.recv(0.1)
            while frame is not None:
                self.commands.append(self.database.decode_message(frame.arbitration_id, frame.data))
                frame = self.bus.recv(0.001)
            if self.commands and (step := time.monotonic() - last) > 0.04:
                last += step
                self.speed += (self.commands[-1]["Speed"] - self.speed) * min(1, step / 0.1)
                data = self.database.encode_message("Status", {"Speed": self.speed, "Temperature": 35})
                self.bus.send(can.Message(arbitration_id=257, is_extended_id=False, data=data))

    def stop(self):
        self.running = False
        self.thread.join()


@pytest.fixture(params=["slcan", pytest.param("vcan", marks=pytest.mark.vcan)])
def can_bus(request, cable, cleanup):
    """The daemon's line of config, and the far end."""
    if request.param == "vcan":
        name = request.getfixturevalue("vcan").name
        return f'can = "{name}"', cleanup.enter_context(can.Bus(name, "socketcan"))
    ends = cable("can")
    return f'slcan = "{ends.near}"', cleanup.enter_context(can.Bus(str(ends.far), "slcan", sleep_after_open=0))


def test_the_flow_settles_on_its_target_and_the_pump_stops_when_the_program_dies(tactd, can_bus, cable, cleanup):
    line, far_end = can_bus
    meter = cable("meter")
    pump = Pump(far_end)
    cleanup.callback(pump.stop)
    cleanup.enter_context(flow_meter(meter.far, lambda: pump.speed * LITRES_PER_RPM))
    daemon = tactd(CONFIG.format(can=line, uart=meter.near, dbc=DBC))
    observer, program = daemon.client(), daemon.client()
    observer.wait_for_value("meter.flow", 0)
    observer.wait_for_value("pump.Status.Temperature", 35)
    assert {command["Speed"] for command in pump.commands} == {0}

    program.set({"flow_target": 40})
    wait_for(lambda: all(abs(command["Speed"] - 1000) < 10 for command in pump.commands[-10:]), "a steady speed")
    observer.wait_for_value("meter.flow", pytest.approx(40, abs=0.5))
    observer.wait_for_value("pump.Status.Speed", pytest.approx(1000, abs=10))

    program.close()
    wait_for(lambda: pump.commands[-1]["Speed"] == 0, "the safe value")
    assert observer.get("pump.Command.Speed")["state"] == "safe"
    assert {str(command["Mode"]) for command in pump.commands} == {"SPEED"}
    assert daemon.stop() == 0
