"""How a session shares the interpreter with the keys, keeps a large fleet judged, and leaves."""

import asyncio
import socket
import threading

import pytest

from poolwatch.backends.sources.base import Source
from poolwatch.backends.storage.history import recorder
from poolwatch.core.diagnosis.analyst import analyse
from poolwatch.core.inventory.builder import Inventory
from poolwatch.core.model.fleet import Origin
from poolwatch.engine import judging, keys_first
from poolwatch.engine.keys_first import KeysFirstLoop, making_way
from poolwatch.engine.live import LiveSession
from poolwatch.engine.options import Options
from tests.console.app.driving import console
from tests.support.objects import node, pod, put
from tests.support.waiting import eventually

PRODUCTS = ("A10", "A100", "H100")


class Pools(Source):
    recordable = True

    def origin(self):
        return Origin(kind="cluster", name="pools", server="https://127.0.0.1:1")

    async def run(self, emit):
        self.emit = emit
        emit([put(node(f"{product}-{n}", 8, product)) for product in PRODUCTS for n in range(2)])
        await asyncio.Event().wait()


@pytest.fixture
async def session(tmp_path):
    started = LiveSession(Options(db=tmp_path / "history.db"), Pools())
    yield started
    await started.close()


async def test_the_scores_of_a_slow_fleet_catch_up_once_it_is_still(monkeypatch, session):
    monkeypatch.setattr(judging, "_AT_A_GLANCE", 0)
    await eventually(lambda: session.moment.judged)
    trailing = []
    session.changed = lambda: trailing.append(len(session.moment.analysis.trailing))
    session.source.emit([put(pod(f"{p}-{n}", 1, f"{p}-{n}", owner="ReplicaSet/r")) for p in PRODUCTS for n in range(2)])
    await eventually(lambda: [*dict.fromkeys(trailing[::-1])] == [0, 1, 2])
    assert session.moment.analysis == analyse(session.live)
    assert all(score.observed for score in session.moment.analysis.scores.values())


async def test_leaving_drops_a_first_load_that_was_never_shown(monkeypatch, tmp_path, session):
    building = threading.Event()

    def until_interrupted(inventory, *arguments):
        building.set()
        while True:
            inventory._interrupt.check()

    monkeypatch.setattr(Inventory, "fleet", until_interrupted)
    await asyncio.to_thread(building.wait)
    await session.close()
    assert not (tmp_path / "history.db").exists()


async def test_leaving_writes_the_history_without_waiting_for_a_search(tmp_path, session):
    await eventually(lambda: session.moment.judged)
    begun, go_on = threading.Event(), threading.Event()
    search = asyncio.create_task(session.analyse(lambda _: (begun.set(), go_on.wait(), threading.current_thread())))
    await asyncio.to_thread(begun.wait)
    await session.close()
    assert (tmp_path / "history.db").exists() and not search.done()
    go_on.set()
    assert (await search)[-1].daemon


@pytest.mark.parametrize("longest_wait", [0.001, 60])
def test_other_threads_wait_for_a_busy_loop_but_not_for_ever(monkeypatch, longest_wait):
    monkeypatch.setattr(keys_first, "_LONGEST_WAIT", longest_wait)

    async def passes_while_busy():
        worker = threading.Thread(target=making_way().check)
        worker.start()
        worker.join(0.2 if longest_wait > 1 else None)
        passed = not worker.is_alive()
        await eventually(lambda: not worker.is_alive())
        return passed

    with asyncio.Runner(loop_factory=KeysFirstLoop) as runner:
        assert runner.run(passes_while_busy()) == (longest_wait < 1)


def test_judging_waits_for_those_ahead_of_it(monkeypatch):
    monkeypatch.setattr(keys_first, "_LONGEST_WAIT", 60)

    async def waited():
        asked, idle = asyncio.get_running_loop().create_future(), threading.Event()
        wait = idle.wait
        idle.wait = lambda seconds: (asked.get_loop().call_soon_threadsafe(asked.set_result, None), wait(seconds))[1]
        checking = asyncio.create_task(asyncio.to_thread(making_way(idle).check))
        await asked
        held = not checking.done()
        idle.set()
        await checking
        return held

    with asyncio.Runner(loop_factory=KeysFirstLoop) as runner:
        assert runner.run(waited())


@pytest.mark.parametrize("another_key", [True, False])
def test_while_someone_types_a_new_fleet_waits_for_the_next_key_or_a_pause(monkeypatch, tmp_path, another_key):
    monkeypatch.setattr(keys_first, "_TYPING", 600 if another_key else 0.2)

    async def typing():
        async with console(source=Pools(), db=tmp_path / "history.db") as screen:
            session, loop = screen.app.main_screen.session, asyncio.get_running_loop()
            await screen.press("down")
            await eventually(loop._answered.is_set)
            session.source.emit([put(pod("new", 8, "H100-0"))])
            if another_key:
                await eventually(lambda: [*session._feed.fleet.placements()])
                await screen.pilot.pause()
                assert "8/16" not in screen.text
                await screen.press("down")
            await screen.sees("8/16")

    with asyncio.Runner(loop_factory=KeysFirstLoop) as runner:
        runner.run(typing())


def test_a_loop_that_is_never_idle_still_reads_its_sockets():
    async def spinning():
        reading = asyncio.create_task(asyncio.open_connection(sock=ours))
        line = asyncio.create_task((await reading)[0].readline())
        theirs.send(b"news\n")
        while not line.done():
            await asyncio.sleep(0)
        reading.result()[1].close()
        return line.result()

    ours, theirs = socket.socketpair()
    with theirs, asyncio.Runner(loop_factory=KeysFirstLoop) as runner:
        assert runner.run(spinning()) == b"news\n"


async def test_preparing_to_leave_begins_the_first_write(monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "_BETWEEN_WRITES", 3600)
    monkeypatch.setattr(judging.Judge, "run", lambda _: asyncio.Event().wait())
    session = LiveSession(Options(db=tmp_path / "history.db"), Pools())
    await session.loaded.wait()
    assert not (tmp_path / "history.db").exists()
    session.prepare_to_close()
    await eventually((tmp_path / "history.db").exists)
    await session.close()


async def test_a_new_pod_is_judged_while_a_round_is_still_under_way(monkeypatch, session):
    monkeypatch.setattr(judging, "_AT_A_GLANCE", 0)
    await eventually(lambda: session.moment.judged)
    go_on = threading.Event()

    def long_work(analyst, fleet=session.live):
        while not go_on.wait(0.01):
            analyst.analyse(fleet)

    busy = asyncio.create_task(session.analyse(long_work))
    session.source.emit([put(pod("new", 16))])
    await eventually(lambda: ("default", "new") in session.moment.analysis.verdicts)
    early = session.moment.analysis.verdicts
    go_on.set()
    await busy
    await eventually(lambda: session.moment.problems)
    assert early == analyse(session.live).verdicts
