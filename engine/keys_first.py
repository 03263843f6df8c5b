"""An event loop that other threads make way for. They share its interpreter, and would otherwise slow every key."""

import asyncio
import selectors
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from poolwatch.core.errors import Interrupt

# A loop that is never idle, as while another cluster loads, must not stop the others. After so long they get a turn.
_LONGEST_WAIT, _TURN = 0.1, 0.02
# A loop that waits no longer than this is about to paint.
_A_FRAME = 0.005
# Each poll hands the interpreter to another thread, and one key takes a dozen turns of the loop.
_POLL_EVERY = 0.003
# After so long, no other key is expected.
_TYPING = 0.2


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.idle = threading.Event()
        self._polled_at = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout == 0 and time.monotonic() - self._polled_at < _POLL_EVERY:
            return []
        if timeout is None or timeout >= _A_FRAME:
            self.idle.set()
        try:
            return super().select(timeout)
        finally:
            self.idle.clear()
            self._polled_at = time.monotonic()


class KeysFirstLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        selector = _Selector()
        super().__init__(selector)
        self.idle = selector.idle
        self._answered, self._typing_until = asyncio.Event(), 0.0

    def key_answered(self) -> None:
        self._typing_until = self.time() + _TYPING
        # The frame has yet to be written, by another thread.
        self.call_later(_A_FRAME / 2, self._answered.set)

    async def between_keys(self) -> None:
        if self.time() < self._typing_until:
            self._answered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_TYPING):
                    await self._answered.wait()


def key_answered() -> None:
    if isinstance(loop := asyncio.get_running_loop(), KeysFirstLoop):
        loop.key_answered()


async def between_keys() -> None:
    """While someone types, waits until a key has just been answered. The next one is then furthest off."""
    if isinstance(loop := asyncio.get_running_loop(), KeysFirstLoop):
        await loop.between_keys()


class _MakingWay(Interrupt):
    def __init__(self, ahead: Mapping[threading.Event, float]) -> None:
        self._ahead, self._turn_ends = ahead, dict.fromkeys(ahead, 0.0)

    def check(self) -> None:
        for idle, longest in self._ahead.items():
            if not idle.is_set() and time.monotonic() > self._turn_ends[idle] and not idle.wait(longest):
                self._turn_ends[idle] = time.monotonic() + _TURN
        super().check()


def making_way(*ahead: threading.Event, longest_wait: float | None = None) -> Interrupt:
    """For work on another thread. At each check it also waits until those `ahead`, and the running loop, are idle."""
    loop = asyncio.get_running_loop()
    if not isinstance(loop, KeysFirstLoop):
        return Interrupt()
    return _MakingWay(dict.fromkeys(ahead, longest_wait or _LONGEST_WAIT) | {loop.idle: _LONGEST_WAIT})
