"""Wait on a condition, and fail with its source when it never holds."""

import asyncio
import inspect
import time

POLL = 0.02


def _give_up(condition, timeout):
    return AssertionError(f"not within {timeout} s: {inspect.getsource(condition).strip()}")


def until(condition, timeout=60, every=POLL):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise _give_up(condition, timeout)
        time.sleep(every)
    return result


async def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise _give_up(condition, timeout)
        await asyncio.sleep(POLL)
    return result
