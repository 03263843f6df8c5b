"""Runs Python's cycle collector while no key is being pressed. One scan of a large fleet stalls all for 0.2 s."""

import asyncio
import gc
import time
from collections.abc import Callable

# Fleets, judgements and painted lines have no cycles, so there is seldom much to find.
_EVERY, _STILL = 60.0, 3.0
# In objects made and not freed since the last scan: enough to be worth one, and so many that it cannot wait.
_WORTH, _URGENT = 20_000, 2_000_000


def hold_back() -> None:
    gc.set_threshold(_URGENT)


async def collect_between_keys(last_key: Callable[[], float]) -> None:
    while True:
        await asyncio.sleep(_EVERY)
        latest = time.monotonic() + _EVERY
        while (left := min(last_key() + _STILL, latest) - time.monotonic()) > 0:
            await asyncio.sleep(left)
        if gc.get_count()[0] > _WORTH:
            gc.collect()
