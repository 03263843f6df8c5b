"""The cycle collector waits for a pause in the keys, and painting leaves it nothing to find."""

import asyncio
import gc
import time
import weakref

import pytest
from textual.strip import Strip

from poolwatch.console.app import collector
from tests.console.app.driving import still_demo
from tests.support.waiting import eventually


class Knot:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def held_back():
    thresholds = gc.get_threshold()
    collector.hold_back()
    yield
    gc.set_threshold(*thresholds)


async def asked_before_collecting(monkeypatch, last_key):
    """How often the time of the last key was asked for while garbage lay about."""
    monkeypatch.setattr(collector, "_EVERY", 0.2)
    monkeypatch.setattr(collector, "_STILL", 0.15)
    knot, *_ = [weakref.ref(Knot()) for _ in range(30_000)]
    asked = []
    task = asyncio.create_task(collector.collect_between_keys(lambda: asked.append(bool(knot())) or last_key(asked)))
    await eventually(lambda: knot() is None)
    task.cancel()
    return sum(asked)


async def test_it_waits_for_the_keys_to_stop(monkeypatch):
    assert await asked_before_collecting(monkeypatch, lambda asked: time.monotonic() if len(asked) < 2 else 0) == 2


async def test_keys_that_never_stop_only_delay_it(monkeypatch):
    assert await asked_before_collecting(monkeypatch, lambda _: time.monotonic() + 3600) >= 2


async def test_moving_the_cursor_leaves_no_painted_line_in_a_cycle():
    async with still_demo() as console:
        await console.press("3", "down")
        await console.sees("NODE")
        gc.collect()
        before = console.cursor_line
        await console.press(*["down"] * 5)
        assert console.cursor_line != before and console.app.last_input
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            gc.collect()
            assert not [each.text for each in gc.garbage if isinstance(each, Strip) and each.text.strip()]
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
