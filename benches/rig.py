"""What the benchmarks share: daemons, cables between them, a client, and readings from /proc."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Goal:
    """A claim, what was measured for it, and whether it holds."""

    what: str
    measured: str
    met: bool


class RefusedError(Exception):
    """The daemon answered with an error."""


def wait_until(what: str, condition: Callable[[], object], seconds: float = 20) -> None:
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table whose first row is its head."""
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in [cells[0], ["-" * width for width in widths], *cells[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")


def request(method: str, **params: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


class Client:
    """One connection to a daemon."""

    def __init__(self, path: Path) -> None:
        self.connection = connect(path)
        self.connection.settimeout(20)
        self.lines = self.connection.makefile("rb")

    def call(self, method: str, **params: object) -> dict[str, Any]:
        self.connection.sendall(request(method, **params))
        while "id" not in (reply := json.loads(self.lines.readline())):
            pass
        if "error" in reply:
            raise RefusedError(reply["error"]["message"])
        return dict(reply["result"])

    def close(self) -> None:
        self.lines.close()
        self.connection.close()


class Process:
    """A child process, as /proc shows it."""

    def __init__(self, *command: object, stdout: int | None = None, log: Path | None = None) -> None:
        with ExitStack() as stack:
            stderr = stack.enter_context(log.open("wb")) if log else None
            self.child = subprocess.Popen([str(word) for word in command], stdout=stdout, stderr=stderr)
        self.proc = Path(f"/proc/{self.child.pid}")

    def cpu_seconds(self) -> float:
        """The time that its threads have run, to the nanosecond."""
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat")) / 1e9

    def resident_kb(self) -> int:
        """Counted page by page: the figure in `status` lags behind by a few pages for each CPU."""
        return int((self.proc / "smaps_rollup").read_text().split("Rss:")[1].split()[0])

    def open_files(self) -> int:
        return len(list((self.proc / "fd").iterdir()))

    def stop(self) -> None:
        self.child.terminate()
        self.child.wait()


class Daemon(Process):
    """A tactd whose socket, state and log lie beside its config."""

    def __init__(self, programs: Path, config: Path) -> None:
        self.config, self.socket = config, config.with_suffix(".sock")
        log = config.with_suffix(".log")
        super().__init__(programs / "tactd", "--config", config, "--socket", self.socket, log=log)
        wait_until("the daemon's socket", lambda: self.socket.exists() or self.child.poll() is not None)
        if self.child.poll() is not None:
            raise RuntimeError(log.read_text())
        self.client = Client(self.socket)

    def status(self) -> dict[str, Any]:
        return self.client.call("status")


class Cable:
    """Two ptys, joined by socat."""

    def __init__(self, folder: Path, bus: str) -> None:
        self.ends = [folder / f"controller-{bus}", folder / f"plant-{bus}"]
        self.plug()

    def plug(self) -> None:
        self.socat = Process("socat", *(f"PTY,rawer,link={end}" for end in self.ends))
        wait_until("socat's ptys", lambda: all(end.exists() for end in self.ends))

    def pull(self) -> None:
        self.socat.stop()


@dataclass(frozen=True)
class Loop:
    """The demo's controller and plant, each in a daemon of its own."""

    controller: Daemon
    plant: Daemon
    cables: list[Cable]

    def hold(self, target: float, seconds: float, client: Client | None = None) -> float:
        """Plays the program that sets the flow, and returns the flow at the end."""
        client = client or self.controller.client
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            try:
                client.call("set", values={"flow_target": target})
            except RefusedError:
                client.call("release")
            time.sleep(0.1)
        return float(client.call("get", signals=["meter.flow"])["signals"]["meter.flow"]["value"] or 0)


@contextmanager
def two_bus_loop(programs: Path) -> Iterator[Loop]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "configs/demo", folder, dirs_exist_ok=True)
        # The plant must not take the CPU from the controller that is being measured.
        plant = folder / "plant.toml"
        plant.write_text(plant.read_text().replace("[cycle]", '[cycle]\npriority = 1\nspin = "0s"'))
        cables, daemons = [], []
        for bus in ("can", "rs485"):
            cables.append(Cable(folder, bus))
            stack.callback(cables[-1].pull)
        for config in (plant, folder / "controller.toml"):
            daemons.append(Daemon(programs, config))
            stack.callback(daemons[-1].stop)
        yield Loop(daemons[1], daemons[0], cables)
