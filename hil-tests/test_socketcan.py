"""The daemon on the kernel's own SocketCAN, and the ways in which that fails."""

import ctypes
import os
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support import PATIENCE, Refused, Vcan, wait_for

pytestmark = pytest.mark.vcan

STATUS, COMMAND = 0x100, 0x201
EXTENDED, REMOTE, BUS_OFF, RESTARTED = 0x8000_0000, 0x4000_0000, 0x2000_0040, 0x2000_0100
SPEED = "drive.Command.Speed"
BUS = """
[cycle]
period = "20ms"
stall = "10s"

[bus.a]
can = "hil0"

[device.drive]
bus = "a"
protocol = "can"
timeout = "60s"
message.Status = { id = 0x100, length = 1, fields.Level = { byte = 0, type = "u8" } }
"""
DRIVE = (
    BUS
    + """
message.Command = { id = 0x201, length = 1, send = "20ms", fields.Speed = { byte = 0, type = "u8" } }

[signal."drive.Command.Speed"]
safe = 0
lease = "60s"
"""
)


class Node:
    """Another node on the bus. Ids carry the kernel's flags."""

    def __init__(self, vcan):
        self.socket = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
        self.socket.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FD_FRAMES, 1)
        self.socket.bind((vcan.name,))

    def send(self, can_id, data=bytes(8)):
        self.socket.send(struct.pack("=IB3x8s" if len(data) <= 8 else "=IB3x64s", can_id, len(data), data))

    def receive(self, timeout=PATIENCE):
        """An id, its data and its FD flags."""
        self.socket.settimeout(timeout)
        frame = self.socket.recv(72)
        can_id, length, flags = struct.unpack_from("=IBB", frame)
        return can_id, frame[8 : 8 + length], flags

    def skip_waiting(self):
        with pytest.raises(BlockingIOError):
            while True:
                self.receive(timeout=0)

    def speeds(self, count):
        return [data[0] for can_id, data, _ in (self.receive() for _ in range(count)) if can_id == COMMAND]

    def wait_for_speed(self, speed):
        deadline = time.monotonic() + PATIENCE
        while self.speeds(1) != [speed]:
            assert time.monotonic() < deadline, f"no speed of {speed} came"


@pytest.fixture
def join(vcan, cleanup):
    def join():
        node = Node(vcan)
        cleanup.callback(node.socket.close)
        return node

    return join


@pytest.fixture
def queued(vcan):
    if not Vcan.has_echo():
        pytest.skip("vcan must be loaded with echo=1")
    return vcan


def start(tactd, config):
    daemon = tactd(config)
    client = daemon.client()
    client.wait_for_bus("a")
    return daemon, client


def assert_works(client, node, value):
    """Frames pass both ways."""
    node.send(STATUS, bytes([value]))
    client.wait_for_value("drive.Status.Level", value)
    client.call("release")
    client.set({SPEED: value})
    node.wait_for_speed(value)


def shrink_send_buffer(daemon):
    """Makes its CAN socket give EAGAIN after seven frames."""
    pidfd_getfd = 438
    process = os.pidfd_open(daemon.process.pid)
    for entry in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        if entry.is_socket():
            with socket.socket(fileno=ctypes.CDLL(None).syscall(pidfd_getfd, process, int(entry.name), 0)) as copy:
                if copy.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_CAN:
                    copy.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 0)
    os.close(process)


def assert_needs_a_release(client):
    with pytest.raises(Refused, match="release"):
        client.set({SPEED: 1})


def test_a_bus_that_held_frames_back_replays_at_most_one_old_command(tactd, queued, join):
    daemon, client = start(tactd, DRIVE)
    node = join()
    assert_works(client, node, 50)

    began = time.monotonic()
    queued.queue("tbf rate 8bit burst 16 limit 100000")
    client.wait_for_bus("a", "down")
    daemon.assert_idle(1.5)
    node.skip_waiting()
    held = queued.statistics()["qlen"]
    assert 1 <= held <= 4 + 2 * (time.monotonic() - began)
    queued.queue("tbf rate 10mbit burst 10000 limit 100000")
    node.send(0x7FF)

    assert set(node.speeds(held + 10)[1:]) == {0}
    client.wait_for_bus("a")
    assert_needs_a_release(client)
    assert_works(client, node, 60)


def test_enobufs_is_counted_and_neither_fatal_nor_spun_on(tactd, queued, join):
    daemon, client = start(tactd, DRIVE)
    node = join()
    assert_works(client, node, 50)

    began = time.monotonic()
    queued.queue("pfifo limit 0")
    client.wait_for_bus("a", "down")
    daemon.assert_idle()
    assert 1 <= queued.statistics()["drops"] < 20 + 200 * (time.monotonic() - began)
    assert client.bus("a")["dropped"] >= 1
    assert len(daemon.log().splitlines()) < 20

    node.skip_waiting()
    queued.remove_queue()
    assert set(node.speeds(5)) == {0}
    client.wait_for_bus("a")
    assert_works(client, node, 60)


@pytest.mark.parametrize("limit", [160, 100_000], ids=["ENOBUFS", "EAGAIN"])
def test_on_a_queue_that_is_always_full_no_message_starves(tactd, queued, join, limit):
    # More frames than the queue passes, and more messages than it or the smallest send buffer holds.
    ids = range(0x200, 0x200 + 60)
    table = 'message.M{0} = {{ id = {0}, length = 1, send = "20ms", defaults = true, fields.X = {1} }}\n'
    queued.queue(f"tbf rate 32kbit burst 160 limit {limit}")
    node = join()
    daemon, client = start(tactd, BUS + "".join(table.format(can_id, '{ byte = 0, type = "u8" }') for can_id in ids))
    if limit > 160:
        shrink_send_buffer(daemon)
    node.skip_waiting()
    for _ in range(2):
        missing, deadline = set(ids), time.monotonic() + PATIENCE
        while missing:
            assert time.monotonic() < deadline, f"{len(missing)} messages starve"
            missing.discard(node.receive()[0])
    queue = queued.statistics()
    assert queue["qlen"] <= 10 and queue["drops"] < 8 * queue["packets"] + 100, queue
    assert (queue["drops"] > 0) == (limit == 160)
    client.wait_for_bus("a")


def test_bus_off_is_shown_and_over_at_the_restart(tactd, join):
    daemon, client = start(tactd, DRIVE)
    node = join()
    assert_works(client, node, 50)

    node.send(BUS_OFF)
    client.wait_for_bus("a", "down")
    wait_for(lambda: "bus-off" in daemon.log(), "the cause in the log")
    node.skip_waiting()
    node.send(RESTARTED)
    assert node.speeds(1) == [0]
    wait_for(lambda: client.bus("a")["errors"] == 2, "both error frames in the status")
    # The restart has the id of the status message, less its flag.
    assert client.get("drive.Status.Level")["value"] == 50
    assert_needs_a_release(client)
    assert_works(client, node, 60)


@pytest.mark.parametrize("fault", ["set down", "deleted"])
def test_an_interface_that_goes_and_comes_back_starts_safe(tactd, vcan, join, fault):
    daemon, client = start(tactd, DRIVE)
    assert_works(client, join(), 50)

    vcan.set("down") if fault == "set down" else vcan.delete()
    client.wait_for_bus("a", "down")
    assert client.get("drive.Status.Level")["state"] == "stale"
    daemon.assert_idle()
    vcan.set("up") if fault == "set down" else vcan.create()

    node = join()
    assert set(node.speeds(5)) == {0}
    assert_needs_a_release(client)
    assert_works(client, node, 60)


def test_an_interface_that_is_missing_at_start_is_reported_once_and_taken_up(tactd, vcan, join):
    vcan.delete()
    daemon = tactd(DRIVE)
    client = daemon.client()
    wait_for(lambda: "ip link" in daemon.log(), "the cause in the log")
    daemon.assert_idle()
    assert client.bus("a")["state"] == "down"
    assert daemon.log().count("ip link") == 1

    vcan.create()
    client.wait_for_bus("a")
    assert_works(client, join(), 50)


def test_frames_that_overflow_the_receive_buffer_are_counted(tactd, vcan):
    daemon, client = start(tactd, BUS)
    daemon.process.send_signal(signal.SIGSTOP)
    subprocess.run(["cangen", vcan.name, "-g", "0", "-n", "5000", "-I", "100", "-L", "1"], check=True)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: (bus := client.bus("a"))["rx"] + bus["dropped"] == 5000, "every frame to be accounted for")
    assert client.bus("a")["dropped"] > 0


def test_a_frame_is_as_old_as_its_arrival_in_the_kernel(tactd, join):
    daemon, client = start(tactd, BUS)
    daemon.process.send_signal(signal.SIGSTOP)
    join().send(STATUS, b"\x07")
    time.sleep(0.5)
    daemon.process.send_signal(signal.SIGCONT)
    client.wait_for_value("drive.Status.Level", 7)
    assert client.get("drive.Status.Level")["age_ms"] >= 490


def test_the_kernel_passes_only_known_ids_and_a_reload_adds_one_without_an_outage(tactd, join):
    daemon, client = start(tactd, DRIVE)
    node = join()
    for can_id in (0x101, STATUS | EXTENDED):
        node.send(can_id, b"\x09")
    assert_works(client, node, 50)
    assert client.bus("a")["rx"] == 1

    extra = '[device.drive.message.Extra]\nid = 0x101\nlength = 1\nfields.X = { byte = 0, type = "u8" }\n'
    daemon.config.write_text(DRIVE + extra)
    client.call("reload")
    node.send(0x101, b"\x09")
    client.wait_for_value("drive.Extra.X", 9)
    assert client.values(SPEED) == {SPEED: 50}


def test_fd_frames_pass_both_ways_and_a_poll_is_a_remote_frame(tactd, join):
    last_byte = 'fields.X = { byte = 63, type = "u8" }'
    node = join()
    _, client = start(
        tactd,
        f"""{BUS}
message.Wide = {{ id = 0x18FF0100, length = 64, {last_byte} }}
message.Out = {{ id = 0x202, length = 64, bit-rate-switch = true, send = "50ms", fixed.X = 7, {last_byte} }}
message.Asked = {{ id = 0x300, length = 2, poll = "50ms", fields.X = {{ byte = 0, type = "u16be" }} }}
""",
    )
    frames = {can_id: (data, flags & 1) for can_id, data, flags in (node.receive() for _ in range(6))}
    assert frames == {0x202: (bytes(63) + b"\x07", 1), 0x300 | REMOTE: (bytes(2), 0)}

    node.send(STATUS | REMOTE, b"\x00")
    node.send(0x18FF0100 | EXTENDED, bytes(63) + b"\x2a")
    node.send(0x300, b"\x01\x02")
    client.wait_for_value("drive.Asked.X", 0x0102)
    assert client.get("drive.Wide.X")["value"] == 42
    assert client.get("drive.Status.Level")["value"] is None


def test_the_exit_status_says_whether_the_safe_frame_left(tactd, queued, join):
    daemon, client = start(tactd, DRIVE)
    node = join()
    assert_works(client, node, 50)
    node.skip_waiting()
    assert daemon.stop() == 0
    node.wait_for_speed(0)

    daemon, client = start(tactd, DRIVE)
    queued.queue("pfifo limit 0")
    assert daemon.stop() == 1
