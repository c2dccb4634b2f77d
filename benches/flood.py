"""Whether bus A keeps its 200 frames a second while bus B is flooded and clients misbehave."""

import os
import resource
import select
import tempfile
import threading
import time
import tty
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from rig import Daemon, Goal, connect, print_table, request

SECONDS = 20
IDLE_CLIENTS = 10_000
# Frames a second that bus B is offered.
FLOOD = 100_000

CONFIG = """
[bus.a]
slcan = "{a}"

[bus.b]
slcan = "{b}"

[device.drive]
bus = "a"
protocol = "can"

[device.drive.message.Command]
id = 0x201
length = 2
send = "5ms"
at-once = false
fields.Speed = {{ byte = 0, type = "i16le" }}

[device.sensor]
bus = "b"
protocol = "can"

[device.sensor.message.Sample]
id = 0x100
length = 8
timeout = "1s"
fields.Value = {{ byte = 0, type = "u32le" }}

[signal."drive.Command.Speed"]
safe = 0
"""


def flood_bus(master: int) -> None:
    batch = b"".join(b"t1008%016X\r" % (count << 56) for count in range(100))
    start, sent = time.monotonic(), 0
    while True:
        os.write(master, batch)
        sent += 100
        time.sleep(max(0, start + sent / FLOOD - time.monotonic()))


def pester(path: Path, data: bytes, *, reads: bool) -> None:
    """Sends `data` for ever, and connects again whenever the daemon hangs up."""

    def discard(fd: int) -> None:
        with suppress(OSError), open(fd, "rb", buffering=0) as replies:
            while replies.read(1 << 16):
                pass

    while True:
        with suppress(OSError), connect(path) as connection:
            if reads:
                threading.Thread(target=discard, args=[os.dup(connection.fileno())], daemon=True).start()
            while True:
                connection.sendall(data)
        time.sleep(0.01)


def arrivals(master: int, seconds: float) -> list[float]:
    """When each of bus A's frames arrived, from now on."""
    while select.select([master], [], [], 0)[0]:
        os.read(master, 1 << 16)
    times: list[float] = []
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([master], [], [], left)[0]:
            times += [time.monotonic()] * os.read(master, 1 << 16).count(b"\r")
    return times


def run(programs: Path, seconds: float) -> list[Goal]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        (a, a_slave), (b, b_slave) = os.openpty(), os.openpty()
        tty.setraw(a_slave)
        tty.setraw(b_slave)
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "flood.toml"
        config.write_text(CONFIG.format(a=os.ttyname(a_slave), b=os.ttyname(b_slave)))
        daemon = Daemon(programs, config)
        stack.callback(daemon.stop)

        quiet_kb = daemon.resident_kb()
        for _ in range(IDLE_CLIENTS):
            stack.enter_context(connect(daemon.socket))
        arrivals(a, 1)
        per_client = (daemon.resident_kb() - quiet_kb) * 1024 / IDLE_CLIENTS

        nuisances: list[Callable[[], None]] = [
            lambda: flood_bus(b),
            lambda: pester(daemon.socket, request("watch", signals=["*"]) + request("list") * 100, reads=False),
            lambda: pester(daemon.socket, request("set", values={"drive.Command.Speed": 5}) * 100, reads=True),
            lambda: pester(daemon.socket, os.urandom(1 << 14), reads=True),
            lambda: pester(daemon.socket, b"[" * (1 << 14), reads=True),
        ]
        for nuisance in nuisances:
            process = get_context("fork").Process(target=nuisance)
            process.start()
            stack.callback(process.kill)
        arrivals(a, 1)

        before, start = daemon.status(), time.monotonic()
        times = arrivals(a, seconds)
        after, elapsed = daemon.status(), time.monotonic() - start

    rate, cycle = len(times) / seconds, after["cycle"]
    flood = (after["buses"]["b"]["rx"] - before["buses"]["b"]["rx"]) / elapsed
    print_table([["µs", *cycle["late_us"]], *([name, *cycle[name].values()] for name in ("late_us", "work_us"))])
    gap = max(later - earlier for earlier, later in pairwise(times))
    print(
        f"\n{cycle['missed'] - before['cycle']['missed']} cycles missed; longest gap at the reader {gap * 1e3:.1f} ms"
    )
    return [
        Goal("bus B carries at least 50,000 frames a second", f"{flood:,.0f}", flood >= 50_000),
        Goal("bus A gets 200 frames a second, within 0.5%", f"{rate:.2f}", abs(rate - 200) <= 1),
        Goal(
            f"each of {IDLE_CLIENTS:,} idle clients takes at most 2 kB", f"{per_client:.0f} bytes", per_client <= 2000
        ),
    ]
