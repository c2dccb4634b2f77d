"""A JSON-RPC client that shares no code with the product."""

import json
import socket
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .waiting import PATIENCE, wait_for


class Refused(Exception):
    """The daemon answered with an error. Its text is the error's message."""


class Client:
    """One connection, and so one owner of leases."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self._lines = self.socket.makefile("rb")
        self._last_id = 0
        self._updates: deque[Any] = deque()

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def call(self, method: str, **params: Any) -> Any:
        """Returns the result, or raises `Refused`."""
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method} | ({"params": params} if params else {})
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        while "id" not in (reply := self._receive()):
            self._updates.append(reply["params"])
        assert reply["id"] == self._last_id, reply
        if "error" in reply:
            raise Refused(reply["error"]["message"])
        return reply["result"]

    def update(self) -> Any:
        """The params of the next notification."""
        return self._updates.popleft() if self._updates else self._receive()["params"]

    def get(self, signal: str) -> Any:
        """One signal's `value`, `state` and `age_ms`."""
        return self.call("get", signals=[signal])["signals"][signal]

    def values(self, pattern: str = "*") -> dict[str, Any]:
        """The values of the matching signals that are good."""
        signals = self.call("get", signals=[pattern])["signals"]
        return {name: reading["value"] for name, reading in signals.items() if reading["state"] == "good"}

    def set(self, values: Mapping[str, Any]) -> Any:
        return self.call("set", values=values)

    def status(self) -> Any:
        return self.call("status")

    def bus(self, name: str) -> Any:
        """One bus's `state` and counters."""
        return self.status()["buses"][name]

    def wait_for_bus(self, name: str, state: str = "up") -> None:
        wait_for(lambda: self.bus(name)["state"] == state, f"bus {name} to be {state}")

    def wait_for_state(self, signal: str, state: str = "good") -> None:
        wait_for(lambda: self.get(signal)["state"] == state, f"{signal} to be {state}")

    def wait_for_value(self, signal: str, value: Any) -> None:
        """Waits until the signal is good and equals `value`, which may be a `pytest.approx`."""
        wait_for(lambda: self.values(signal) == {signal: value}, f"{signal} to be {value}")

    def _receive(self) -> Any:
        if not (line := self._lines.readline()):
            raise ConnectionError("the daemon closed the connection")
        return json.loads(line)
