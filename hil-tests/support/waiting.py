"""Tests wait for conditions, never for a fixed time: shared and emulated machines stall."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 30.0
"""Seconds after which a wait has failed."""


def wait_for(probe: Callable[[], T | None], what: str = "a condition", timeout: float = PATIENCE) -> T:
    """Calls `probe` until its result is true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.01)
    return result
