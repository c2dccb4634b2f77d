"""A virtual CAN interface, and the faults that can be put on one."""

import json
import subprocess
from pathlib import Path
from typing import Any


class Vcan:
    """An interface of the test's own. It carries FD frames too."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.create()

    @staticmethod
    def has_echo() -> bool:
        """Whether frames reach receivers only after the interface's queue, as on real hardware."""
        return Path("/sys/module/vcan/parameters/echo").read_text().strip() == "Y"

    def create(self) -> None:
        self._run(f"ip link add {self.name} mtu 72 up type vcan")
        self.exists = True

    def delete(self) -> None:
        if self.exists:
            self._run(f"ip link delete {self.name}")
        self.exists = False

    def set(self, settings: str) -> None:
        """As `ip link set`: `down`, `up`, `mtu 16`."""
        self._run(f"ip link set {self.name} {settings}")

    def queue(self, discipline: str) -> None:
        """Gives it a transmit queue, or changes the one that it has, as `tc qdisc`."""
        self._run(f"tc qdisc replace dev {self.name} root {discipline}")

    def remove_queue(self) -> None:
        """What the queue holds is lost."""
        self._run(f"tc qdisc delete dev {self.name} root")

    def statistics(self) -> Any:
        """The queue's `qlen`, `drops` and so on."""
        return json.loads(self._run(f"tc -json -statistics qdisc show dev {self.name}"))[0]

    @staticmethod
    def _run(command: str) -> bytes:
        return subprocess.check_output(command.split())
