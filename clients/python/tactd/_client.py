"""The socket's methods."""

import math
import numbers
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any, Self, cast

from ._connection import Connection
from ._errors import Disconnected
from ._types import Listing, Names, Snapshot, Value

_DEFAULT_SOCKET = "/run/tactd/tactd.sock"


def _names(*groups: Names) -> list[str]:
    return [name for group in groups for name in ([group] if isinstance(group, str) else group)]


def _plain(value: Value) -> Value:
    """NumPy's numbers become Python's. JSON has no NaN or infinity, so those go as text for the daemon to refuse."""
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if math.isfinite(value) else str(value)


def _values(values: Mapping[str, Value]) -> dict[str, Value]:
    return {name: _plain(value) for name, value in values.items()}


class Watch:
    """An iterator of updates, on a connection of its own. Those that are not taken in time are merged by the daemon."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._close = weakref.finalize(self, connection.close)
        self._is_closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Snapshot:
        try:
            if not self._is_closed:
                message = self._connection.receive(None)
                if "error" in message:
                    raise Disconnected(message["error"]["message"])
                return cast(Snapshot, message["params"])
        except Disconnected:
            if not self._is_closed:
                raise
        raise StopIteration

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        self._is_closed = True
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """A connection to a daemon. Its leases end with it. It never renews, repeats or reconnects by itself.

    `path` defaults to `TACTD_SOCKET`, else /run/tactd/tactd.sock. If the daemon takes more than `timeout` seconds over
    anything but `run` or `reload`, the connection is closed. Threads may share a client, and take turns.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, timeout: float | None = 10.0) -> None:
        self._path = os.fspath(path or os.environ.get("TACTD_SOCKET") or _DEFAULT_SOCKET)
        self._timeout = timeout
        self._connection = Connection(self._path, timeout)
        self._turn = threading.Lock()
        self._watches: weakref.WeakSet[Watch] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the connection, its leases and its watches."""
        self._connection.close()
        for watch in tuple(self._watches):
            watch.close()

    def list(self, *signals: Names) -> Listing:
        """Describes these signals, or all."""
        return cast(Listing, self._call("list", {"signals": _names(*signals)} if signals else {}))

    def get(self, *signals: Names) -> Snapshot:
        """Reads these signals, or all, from one instant."""
        return cast(Snapshot, self._call("get", {"signals": _names(*signals)} if signals else {}))

    def set(self, values: Mapping[str, Value]) -> int:
        """Sets all of `values` or none, and takes or renews their leases. Gives the number of the last cycle."""
        return cast(int, self._call("set", {"values": _values(values)})["cycle"])

    def step(self, values: Mapping[str, Value], signals: Names = ()) -> Snapshot:
        """Sets `values`, waits for the next cycle, and reads `signals`."""
        return cast(Snapshot, self._call("step", {"values": _values(values), "signals": _names(signals)}))

    def release(self, *signals: Names) -> None:
        """Ends the leases on these signals, or all, and lets this connection command again after a fault."""
        self._call("release", {"signals": _names(*signals)} if signals else {})

    def watch(self, signals: Names = "*", every_ms: float | None = None) -> Watch:
        """Updates of `signals`: all of them at first, and then all at that period, or else each change."""
        connection = Connection(self._path, self._timeout)
        watch = Watch(connection)
        connection.call("watch", {"signals": _names(signals), "every_ms": every_ms}, self._timeout)
        self._watches.add(watch)
        return watch

    def run(self, sequence: str) -> None:
        """Runs a sequence to its end."""
        self._call("run", {"sequence": sequence})

    def estop(self) -> None:
        """Makes every output safe until `reset`. If the connection is busy or closed, this makes one for itself."""
        if not self._connection.is_closed and self._turn.acquire(blocking=False):
            try:
                self._connection.call("estop", {}, self._timeout)
            finally:
                self._turn.release()
        else:
            with Client(self._path, self._timeout) as spare:
                spare.estop()

    def reset(self, *interlocks: Names) -> None:
        """Resets these interlocks, or all. If one cannot be reset, none is."""
        self._call("reset", {"interlocks": _names(*interlocks)} if interlocks else {})

    def reload(self) -> None:
        """Has the daemon read its config again."""
        self._call("reload", {})

    def status(self) -> dict[str, Any]:
        """The cycle, buses, devices, interlocks and outputs."""
        return cast(dict[str, Any], self._call("status", {}))

    def _call(self, method: str, params: dict[str, Any]) -> Any:
        with self._turn:
            return self._connection.call(method, params, None if method in ("run", "reload") else self._timeout)
