"""A PID holds a flow, with an ODrive's real DBC on SLCAN (decoded by cantools) and pymodbus as the meter."""

import statistics
import subprocess
import time

import cantools
import pytest

from support import PATIENCE, program, wait_for
from support.meter import flow_meter

CONFIG = """
cycle.stall = "10s"
bus.a = {{ slcan = "{can}", bitrate = 250000 }}
bus.b = {{ uart = "{line}", baud = 115200 }}

[device.drive]
bus = "a"
protocol = "can"
dbc = "{dbc}"
timeout = "10s"

[device.drive.message.Axis0_Set_Input_Vel]
send = "5ms"
fixed = {{ Input_Torque_FF = 0 }}

[device.meter]
bus = "b"
protocol = "modbus"
address = 1
poll = "20ms"
reply-timeout = "500ms"
timeout = "10s"
registers.flow = {{ input = 0, type = "f32", order = "CDAB", unit = "L/min" }}

[signal.flow_target]
min = 0
max = 120
lease = "10s"

[signal."drive.Axis0_Set_Input_Vel.Input_Vel"]
rule = "pid(flow_target, meter.flow, kp = 0.2, ki = 2)"
min = 0
max = 50
safe = 0
"""
TARGET = 75
LITRES_PER_TURN = 2.5


class Pump:
    """The drive and the water behind it. Time passes for it with each command that it gets."""

    def __init__(self, dbc, cable):
        self.database, self.cable = cantools.database.load_file(dbc), cable
        self.speed = self.flow = 0.0
        self.unread = b""

    def commands(self, timeout=0.0):
        """Obeys the commands that have arrived, and returns them."""
        *lines, self.unread = (self.unread + self.cable.read(timeout)).split(b"\r")
        frames = [(int(line[1:4], 16), bytes.fromhex(line[5:].decode())) for line in lines if line.startswith(b"t")]
        commands = [self.database.decode_message(*frame)["Input_Vel"] for frame in frames]
        for command in commands:
            self.speed += 0.08 * (command - self.speed)
            self.flow = self.speed * LITRES_PER_TURN
        return commands

    def report(self):
        message = self.database.get_message_by_name("Axis0_Get_Encoder_Estimates")
        data = message.encode({"Pos_Estimate": 0, "Vel_Estimate": self.speed})
        self.cable.write(f"t{message.frame_id:03X}8{data.hex()}\r".encode())

    def run_until_steady(self):
        steady, deadline = 0, time.monotonic() + PATIENCE
        while steady < 60:
            assert time.monotonic() < deadline, f"the flow is {self.flow}"
            count = len(self.commands(0.1))
            steady = steady + count if self.flow == pytest.approx(TARGET, rel=0.01) else 0
            self.report()


def test_a_pid_holds_the_flow_and_a_killed_program_leaves_the_drive_safe(corpus, tactd, pty, cable, cleanup):
    dbc, line = corpus / "dbc/devices/odrive-cansimple.dbc", cable("meter")
    pump = Pump(dbc, pty("can"))
    cleanup.enter_context(flow_meter(line.far, lambda: pump.flow))
    daemon = tactd(CONFIG.format(can=pump.cable.path, line=line.near, dbc=dbc))
    client = daemon.client()
    client.wait_for_state("meter.flow")
    assert set(wait_for(pump.commands, "the first commands")) == {0}

    running_frames = []
    for _ in range(5):
        command = [program("tactctl"), "set", "--socket", daemon.socket, f"flow_target={TARGET}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as commander:
            try:
                pump.run_until_steady()
                assert client.get("meter.flow")["value"] == pytest.approx(TARGET, rel=0.02)
                speed = client.get("drive.Axis0_Get_Encoder_Estimates.Vel_Estimate")["value"]
                assert speed == pytest.approx(TARGET / LITRES_PER_TURN, rel=0.02)
                pump.commands()
            finally:
                commander.kill()
        after = []
        while len(after) < 100:
            after += wait_for(pump.commands, "more commands")
        running_frames.append(after.index(0))
        assert set(after[after.index(0) :]) == {0}

    # The second frame after the kill is safe at the latest. One trial also counts how long this test and the dying
    # program waited for a CPU, so it is the middle one that must hold.
    assert statistics.median(running_frames) <= 1, running_frames
