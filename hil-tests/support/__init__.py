"""What the tests share. Fixtures that hand these out are in `conftest.py`."""

from .client import Client, Refused
from .daemon import Daemon, program
from .ptys import Cable, Pty
from .vcan import Vcan
from .waiting import PATIENCE, wait_for

__all__ = ["PATIENCE", "Cable", "Client", "Daemon", "Pty", "Refused", "Vcan", "program", "wait_for"]
