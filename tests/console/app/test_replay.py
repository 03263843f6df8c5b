"""The History view, and replay."""

import gc
import threading

import pytest

from poolwatch.console.pages import overview
from poolwatch.core.model.fleet import Fleet
from tests.console.app.driving import incident, still_demo
from tests.support.objects import NOW
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


async def test_replay_steps_plays_jumps_and_returns_to_live():
    async with still_demo() as console:
        main_screen = console.app.main_screen
        present = {placement.key for placement in main_screen.session.moment.placements()}
        await console.press("r")
        await console.sees("REPLAY DEMO", "2026-12-01 09:00:00 UTC paused 60x")
        before = {placement.key for placement in main_screen.session.moment.placements()}
        assert before != present

        await console.press("right_square_bracket")
        await eventually(lambda: {placement.key for placement in main_screen.session.moment.placements()} != before)
        stepped = main_screen.replay.at
        await console.press("greater_than_sign", "space")
        await console.sees("playing 300x")
        await eventually(lambda: main_screen.replay.at >= stepped + 300)

        await console.press("space", "t", *"03:10", "enter")
        for view in "1234567":
            await console.press(view)
            await console.sees("2026-12-01 03:10:00 UTC paused")
        await console.press("r")
        await console.loses("REPLAY")
        assert {placement.key for placement in main_screen.session.moment.placements()} == present


async def test_enter_on_a_released_placement_goes_to_its_start():
    async with still_demo(size=(140, 40)) as console:
        await console.press("7")
        await console.sees("RELEASED", "GPUS OVER TIME", "NODE AND GPU", "///")
        chosen = console.app.main_screen.page.table.selected
        assert chosen.released_at is not None
        await console.press("enter")
        await console.sees("paused")
        await console.press("3", "slash", *chosen.pod, "enter")
        await console.sees(f"▸{chosen.holder}")
        assert console.app.main_screen.replay.at == chosen.placed_at


async def test_a_gap_is_shown_as_one_and_has_no_free_count():
    async with still_demo() as console:
        main_screen = console.app.main_screen
        gaps = await main_screen.session.recall(
            lambda history, asker: history.gaps(asker.cluster, NOW - 80_000, NOW - 60)
        )
        await main_screen.seek(sum(gaps[0]) / 2)
        await console.sees("Nothing was watching", "free unknown")
        for view in "45":
            await console.press(view)
            await console.sees("None can be seen, but not all pods are known")


async def test_a_moment_in_the_filter_chooses_the_bar_and_a_bad_one_says_so():
    async with still_demo() as console:
        await console.press("7")
        await console.sees("RELEASED")
        await console.press("g", "slash", *"82abaa86 @1h", "enter")
        await console.sees("Holders at", "training/sft-dl28-c4j48 from")
        await console.press("slash", "x", "enter")
        await console.sees("'1hx' is not a time")
        assert "training/" not in console.text


async def test_times_that_cannot_be_replayed_say_why():
    async with still_demo() as console:
        await console.press("t", *"soon", "enter")
        await console.sees("'soon' is not a time")
        await console.press("t", *"2031-01-01", "enter")
        await console.sees("is in the future")
    async with incident() as console:
        await console.press("r")
        await console.sees("incident.json shows one moment and has no history")


async def test_the_overview_never_has_the_summary_of_another_moment(monkeypatch):
    def gist(moment, _pool):
        if moment.fleet.origin.replay:
            slow.wait()
        return "the past's summary" if moment.fleet.origin.replay else "the present's summary"

    slow = threading.Event()
    monkeypatch.setattr(overview, "pool_gist", gist)
    async with still_demo() as console:
        try:
            await console.sees("the present's summary")
            await console.press("r")
            await console.sees("paused")
            await console.loses("the present's summary")
        finally:
            slow.set()
        await console.sees("the past's summary")


async def test_a_hidden_view_keeps_its_place_and_no_old_fleet():
    def replayed():
        gc.collect()
        return [each for each in gc.get_objects() if isinstance(each, Fleet) and each.origin.replay and each.at == at]

    async with still_demo(size=(120, 30)) as console:
        await console.press("t", *"03:17", "enter")
        await console.sees("03:17:00 UTC paused")
        at, places = console.app.main_screen.replay.at, {}
        for view in "1234568":
            await console.press(view, "down", "down")
            places[view] = console.app.main_screen.page.clipboard()
        for view in "12356":
            await console.press(view)
            assert console.app.main_screen.page.clipboard() == places[view] is not None
        assert replayed()
        await console.press("7", "r")
        await eventually(lambda: not replayed())
