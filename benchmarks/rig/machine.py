"""How busy the machine was during a measure, and how much of its time a virtual machine's host took away."""

import os
import time
from pathlib import Path

# Too short a time to tell, in seconds.
_BRIEF = 1.0


def _stolen_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


class Machine:
    def __init__(self) -> None:
        self._at, self._stolen, self._share = time.monotonic(), _stolen_seconds(), 0.0

    def since_last(self) -> str:
        if (passed := time.monotonic() - self._at) > _BRIEF:
            self._share = (_stolen_seconds() - self._stolen) / passed
            self._at, self._stolen = time.monotonic(), _stolen_seconds()
        return f"load {os.getloadavg()[0]:.1f}; {self._share:.0%} of a core stolen"
