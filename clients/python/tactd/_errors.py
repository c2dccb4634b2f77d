"""What can go wrong."""


class Error(Exception):
    """The base of this package's exceptions."""


class Refused(Error):
    """The daemon said no. The connection is still open."""

    def __init__(self, message: str, code: int, kind: str, signal: str | None) -> None:
        super().__init__(message, code, kind, signal)
        self.message = message
        """The signal, the cause and the way on, for people."""
        self.code = code
        """The JSON-RPC error code."""
        self.kind = kind
        """A fixed word for the cause, such as `owned` or `lease-lost`."""
        self.signal = signal
        """The signal at fault, if one is."""

    def __str__(self) -> str:
        return self.message


class Disconnected(Error, ConnectionError):
    """There is no connection, and so no lease. A request that was under way may or may not have been carried out."""
