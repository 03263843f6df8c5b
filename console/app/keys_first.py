"""An event loop that other threads make way for. They share its interpreter, and would otherwise slow every key."""

import asyncio
import selectors
import threading
import time
from typing import Any

from poolwatch.core.errors import Interrupt

# A loop that is never idle, as while another cluster loads, must not stop the others. After so long they get a turn.
_LONGEST_WAIT, _TURN = 0.04, 0.02


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.idle = threading.Event()

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout == 0:
            return super().select(0)
        self.idle.set()
        try:
            return super().select(timeout)
        finally:
            self.idle.clear()


class KeysFirstLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        selector = _Selector()
        super().__init__(selector)
        self.idle = selector.idle


class _MakingWay(Interrupt):
    def __init__(self, idle: threading.Event) -> None:
        self._idle, self._turn_ends = idle, 0.0

    def check(self) -> None:
        if not self._idle.is_set() and time.monotonic() > self._turn_ends and not self._idle.wait(_LONGEST_WAIT):
            self._turn_ends = time.monotonic() + _TURN
        super().check()


def making_way() -> Interrupt:
    """For work on another thread. At each check it also waits until the running loop has nothing to do."""
    loop = asyncio.get_running_loop()
    return _MakingWay(loop.idle) if isinstance(loop, KeysFirstLoop) else Interrupt()
