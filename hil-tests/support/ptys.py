"""Serial cables made of ptys. Each end has a fixed path, as udev would give it, so it can be plugged in again."""

import os
import select
import subprocess
import time
import tty
from pathlib import Path

from .waiting import PATIENCE, wait_for


class Pty:
    """A cable from `path` to the test itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plug()

    def plug(self) -> None:
        # Holding the far end open keeps `fd` readable while no daemon has it.
        self.fd, self._far = os.openpty()
        tty.setraw(self._far)
        self.path.symlink_to(os.ttyname(self._far))
        self._unread = b""

    def unplug(self) -> None:
        if self.path.is_symlink():
            self.path.unlink()
            os.close(self.fd)
            os.close(self._far)

    def write(self, data: bytes) -> None:
        """Writes all of `data`, waiting for room. The daemon throws away what came before its bus was up."""
        while data:
            data = data[os.write(self.fd, data) :]

    def read(self, timeout: float = 0) -> bytes:
        """What has arrived, waiting up to `timeout` for the first of it."""
        data, self._unread = self._unread, b""
        while select.select([self.fd], [], [], 0 if data else timeout)[0]:
            data += os.read(self.fd, 65536)
        return data

    def read_until(self, end: bytes) -> bytes:
        """Everything up to and including the next `end`."""
        data, deadline = b"", time.monotonic() + PATIENCE
        while end not in data:
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited for {end!r}, and the last to come was {data[-200:]!r}")
            data += self.read(0.1)
        head, _, self._unread = data.partition(end)
        return head + end


class Cable:
    """A cable from `near` to `far`, for a peer that opens a serial port by itself."""

    def __init__(self, near: Path, far: Path) -> None:
        self.near, self.far = near, far
        self.plug()

    def plug(self) -> None:
        self._socat = subprocess.Popen(["socat", *(f"pty,raw,echo=0,link={end}" for end in (self.near, self.far))])
        wait_for(lambda: self.near.exists() and self.far.exists(), "socat's ptys")

    def unplug(self) -> None:
        self._socat.terminate()
        self._socat.wait(PATIENCE)
