"""Reads and commands the signals of a running tactd."""

from ._client import Client, Watch
from ._errors import Disconnected, Error, Refused
from ._types import Listing, Sample, SignalInfo, Snapshot, Value

__all__ = [
    "Client",
    "Disconnected",
    "Error",
    "Listing",
    "Refused",
    "Sample",
    "SignalInfo",
    "Snapshot",
    "Value",
    "Watch",
]
