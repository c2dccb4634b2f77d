"""One connection: JSON-RPC 2.0, one object a line."""

import contextlib
import json
import socket
from typing import Any

from ._errors import Disconnected, Refused

_HINTS: dict[type[OSError], str] = {
    FileNotFoundError: "; is tactd running, and is this its socket?",
    ConnectionRefusedError: "; is tactd running?",
    PermissionError: "; join the socket's group",
}


class Connection:
    """For one thread at a time, but any thread may close it."""

    def __init__(self, path: str, timeout: float | None) -> None:
        self._path = path
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._input = bytearray()
        self._last_id = 0
        self.is_closed = False
        try:
            self._socket.settimeout(timeout)
            self._socket.connect(path)
        except OSError as error:
            self.close()
            raise Disconnected(f"cannot connect to {path}: {error}{_HINTS.get(type(error), '')}") from error

    def close(self) -> None:
        self.is_closed = True
        # Closing alone would neither wake a thread that reads, nor end a connection that a forked child shares.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def call(self, method: str, params: dict[str, Any], timeout: float | None) -> Any:
        """The result of a request. The reply to an earlier one, whose wait was interrupted, is passed over."""
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._send(json.dumps(request).encode() + b"\n", timeout)
        while (reply := self.receive(timeout)).get("id") not in (self._last_id, None):
            pass
        if error := reply.get("error"):
            data = error.get("data", {})
            raise Refused(error["message"], error["code"], data.get("kind", ""), data.get("signal"))
        return reply["result"]

    def receive(self, timeout: float | None) -> Any:
        """The next reply or notification."""
        searched = 0
        while (end := self._input.find(b"\n", searched)) < 0:
            searched = len(self._input)
            try:
                self._wait_at_most(timeout)
                chunk = self._socket.recv(1 << 16)
            except OSError as error:
                raise self._lose(error) from error
            if not chunk:
                raise self._lose("the daemon closed it")
            self._input += chunk
        line = self._input[:end]
        del self._input[: end + 1]
        return json.loads(line)

    def _send(self, line: bytes, timeout: float | None) -> None:
        try:
            self._wait_at_most(timeout)
            self._socket.sendall(line, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise self._lose(error) from error
        except BaseException:
            # Half a line may have gone, and would spoil the next request.
            self.close()
            raise

    def _wait_at_most(self, timeout: float | None) -> None:
        if self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)

    def _lose(self, cause: object) -> Disconnected:
        error = Disconnected(f"no connection to {self._path}: {'it was closed' if self.is_closed else cause}")
        self.close()
        return error
