"""The socket's speed: `set` to the wire beside socat, `step` from Python, a large `get`, many watchers, a flood."""

import os
import resource
import select
import socket
import statistics
import sys
import tempfile
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from flood import pester
from rig import ROOT, Client, Daemon, Goal, Process, print_table, request, wait_until

SECONDS = 5
SIGNALS = 20_000
WATCHERS = 1_000
SPEED = "drive.Command.Speed"

CONFIG = """
[cycle]
stall = "5s"

[bus.a]
slcan = "{tty}"

[device.drive]
bus = "a"
protocol = "can"

[device.drive.message.Command]
id = 0x201
length = 2
send = "on-change"
fields.Speed = {{ byte = 0, type = "i16le" }}

[signal."drive.Command.Speed"]
safe = 0
lease = "60s"

[signal.gain]
initial = 0
"""
MESSAGE = """
[device.drive.message.M{at}]
id = {id}
length = 8
timeout = "never"
"""

Row = list[object]


@contextmanager
def raw_pty() -> Iterator[tuple[int, str]]:
    master, slave = os.openpty()
    tty.setraw(slave)
    yield master, os.ttyname(slave)
    os.close(master)
    os.close(slave)


@contextmanager
def daemon_on_pty(programs: Path, more_config: str = "") -> Iterator[tuple[Daemon, int]]:
    with ExitStack() as stack:
        master, name = stack.enter_context(raw_pty())
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "clients.toml"
        config.write_text(CONFIG.format(tty=name) + more_config)
        daemon = Daemon(programs, config)
        stack.callback(daemon.stop)
        wait_until("the bus", lambda: daemon.status()["buses"]["a"]["tx"])
        yield daemon, master


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e6


def row(what: str, micros: list[float]) -> Row:
    deciles = statistics.quantiles(micros, n=10)
    return [what, deciles[4], deciles[8]]


def exchange(client: Client, line: bytes) -> None:
    """A request and its reply, which is not parsed."""
    client.connection.sendall(line)
    while not client.connection.recv(1 << 20).endswith(b"\n"):
        pass


def set_to_wire(programs: Path, seconds: float) -> tuple[list[float], list[float]]:
    """The same lines go to tactd and to socat in turn. Each is timed until its pty has something to read."""
    with daemon_on_pty(programs) as (daemon, ours), raw_pty() as (theirs, name), socket.socket(socket.AF_UNIX) as door:
        path = daemon.socket.with_name("socat.sock")
        door.bind(str(path))
        door.listen()
        # It ends when its connection does.
        socat = Process("socat", "-u", f"UNIX-CONNECT:{path}", f"OPEN:{name}")
        times: tuple[list[float], list[float]] = ([], [])
        with door.accept()[0] as copy:
            for count in range(int(seconds / 0.005)):
                line = request("set", values={SPEED: 1 + count % 1000})
                for connection, wire, micros in ((daemon.client.connection, ours, times[0]), (copy, theirs, times[1])):
                    time.sleep(0.0023)
                    while select.select([wire], [], [], 0)[0]:
                        os.read(wire, 4096)
                    start = time.perf_counter()
                    connection.send(line)
                    os.read(wire, 4096)
                    micros.append((time.perf_counter() - start) * 1e6)
                daemon.client.lines.readline()
        socat.stop()
        return times


def step_loop(programs: Path, seconds: float) -> Goal:
    sys.path.insert(0, str(ROOT / "clients/python"))
    import tactd

    with daemon_on_pty(programs) as (daemon, _), tactd.Client(daemon.socket) as client:
        steps = [client.step({SPEED: 1, "gain": count}, ["*"]) for count in range(int(seconds * 200))]
    rate = (len(steps) - 1) / (steps[-1]["time"] - steps[0]["time"])
    return Goal("a step loop in Python holds 200 Hz, within 1%", f"{rate:.1f} Hz", rate >= 198)


def large_reads(programs: Path) -> Iterator[Row]:
    fields = "".join(f'fields.F{at} = {{ byte = {at}, type = "u8", scale = 0.1 }}\n' for at in range(8))
    ids = range(0x1000, 0x1000 + SIGNALS // 8)
    with daemon_on_pty(programs, "".join(MESSAGE.format(at=id, id=id) + fields for id in ids)) as (daemon, wire):
        os.write(wire, b"".join(b"T%08X80123456789ABCDEF\r" % id for id in ids))
        for what, line in {
            f"`get` of one signal in {SIGNALS:,}": request("get", signals=["gain"]),
            f"`get` of all {SIGNALS:,}": request("get"),
            f"`list` of all {SIGNALS:,}": request("list"),
            'a misspelt name, with its "did you mean"': request("get", signals=["drive.M5000.G1"]),
        }.items():
            yield row(what, [timed(partial(exchange, daemon.client, line)) for _ in range(100)])


def many_watchers(programs: Path) -> Row:
    with daemon_on_pty(programs) as (daemon, _), ExitStack() as stack:
        watchers = [Client(daemon.socket) for _ in range(WATCHERS)]
        for watcher in watchers:
            stack.callback(watcher.close)
            watcher.call("watch", signals=["gain"])
            watcher.lines.readline()

        def change(value: int) -> None:
            daemon.client.call("set", values={"gain": value})
            for watcher in watchers:
                watcher.lines.readline()

        return row(
            f"a `set`, until {WATCHERS:,} watchers have read it", [timed(partial(change, n + 1)) for n in range(100)]
        )


def flooded(programs: Path, seconds: float) -> tuple[Row, Goal]:
    with daemon_on_pty(programs) as (daemon, _), ExitStack() as stack:
        floods = [request("set", values={"gain": 1}) * 100] * 4
        for data in floods:
            process = get_context("fork").Process(target=pester, args=[daemon.socket, data], kwargs={"reads": True})
            process.start()
            stack.callback(process.kill)
        tasks = daemon.proc.glob("task/*")
        cycle = next(task for task in tasks if (task / "comm").read_text() == "tactd-cycle\n")
        before, start, micros = run_time(cycle), time.monotonic(), []
        while time.monotonic() < start + seconds:
            time.sleep(0.005)
            micros.append(timed(partial(exchange, daemon.client, request("set", values={SPEED: 1}))))
        load = (run_time(cycle) - before) / (time.monotonic() - start)
    goal = Goal("four floods take at most half of the cycle thread", f"{load:.0%}", load <= 0.5)
    return row("a `set` and its reply, beside four floods of `set`", micros), goal


def run_time(task: Path) -> float:
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def run(programs: Path, seconds: float) -> list[Goal]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    ours, theirs = set_to_wire(programs, seconds)
    beside_floods, load = flooded(programs, seconds)
    rows = [row("`set` to the wire", ours), row("socat's copy to the wire", theirs), beside_floods]
    print_table([["µs", "p50", "p90"], *rows, *large_reads(programs), many_watchers(programs)])
    ratio = statistics.median(ours) / statistics.median(theirs)
    latency = Goal("`set` to the wire takes at most 1.1 times socat's copy", f"{ratio:.2f}", ratio <= 1.1)
    return [latency, step_loop(programs, seconds), load]
