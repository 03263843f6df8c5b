"""A session that keeps watching one source: it builds each fleet, records it, and has it judged."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from poolwatch.backends.background import go_to_background
from poolwatch.backends.sources.base import Source
from poolwatch.backends.sources.feed import TICK, Feed
from poolwatch.backends.storage.history.answers import Asker
from poolwatch.backends.storage.history.database import HistoryError
from poolwatch.backends.storage.history.faults import faults_in
from poolwatch.backends.storage.history.handover import finish_apart
from poolwatch.backends.storage.history.last_counts import last_counts
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.core.diagnosis.analysis import Analysis
from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.diagnosis.leads import Leads, trouble_of, worth_asking
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Fleet, NodeState, Waiting
from poolwatch.core.model.gpus.telemetry import Reading
from poolwatch.core.model.jobs import Job
from poolwatch.core.model.kube.records import Key
from poolwatch.core.model.summary import Preview
from poolwatch.core.model.verdicts import Verdict
from poolwatch.core.runs.survey import Survey
from poolwatch.core.simulation.forecast import Forecasts
from poolwatch.engine.forecasting import Forecaster
from poolwatch.engine.history import History, Provenance
from poolwatch.engine.judging import Backlog, Judge
from poolwatch.engine.keys_first import between_keys, making_way
from poolwatch.engine.metrics.following import follow_runs, keep_filled
from poolwatch.engine.moment import Moment, analysed_moment, with_leads, with_offenders, with_survey, with_tests
from poolwatch.engine.options import Options
from poolwatch.engine.reading import read_leads
from poolwatch.engine.recorder_link import RecorderLink
from poolwatch.engine.session import Answer, Session
from poolwatch.engine.side_thread import SideThread
from poolwatch.engine.sources import history_path, recording

_FIRST_WRITE_POLLS, _POLL = 100, 0.1
# How often faults and the extras of an answer are read again, and how long an answer waits for an extra.
_REREAD, _EXTRA_WAIT = 30.0, 0.3
# How often the words on a problem are read again, and the pause after a round for each problem in it.
_LEADS_EVERY, _LEADS_REST = 120.0, 1.0
# Under constant change, the extras get a turn after this long.
_EXTRAS_WAIT = 0.2
# Faults that ended this long before the last look are taken as they were. It is far more than two clocks differ by.
_SETTLED = 3600.0


class LiveSession(Session):
    """With no `screen`, it records whatever the settings say, and judges only when it is asked."""

    def __init__(self, options: Options, source: Source, tick: float = TICK, screen: bool = True) -> None:
        self._recording, building = ExitStack(), making_way()
        records = options.settings.history.record or options.demo if screen else not options.demo
        self.recorder = self._recording.enter_context(recording(options, source, making_way())) if records else None
        self._feed = Feed(source, options.settings.rules, self.recorder, interrupt=building, tick=tick)
        # While this is clear, judging makes way for the last write.
        self._staying = threading.Event()
        self._staying.set()
        self._between_judgements = threading.Event()
        super().__init__(options, making_way(self._feed.idle, self._staying))
        self._building, self._screen = building, screen
        self.changed: Callable[[], None] = lambda: None
        self.live = Fleet(at=source.now(), origin=source.origin(), rules=options.settings.rules)
        self._judge = Judge(
            Moment(self.live, options.namespace), self._judged, self._first_verdicts, lambda: self.changed()
        )
        self._replaying = False
        path = self.recorder.path if self.recorder else history_path(options) if source.recordable else None
        link = RecorderLink(options, source) if options.asks_a_recorder and source.recordable else None
        self._history = History(options, path, link) if path else None
        self._preview = last_counts(path, self.live.origin) if path and screen and self.live.origin.loading else None
        if screen:
            self._feed.count_ahead(self._show_preview)
        self._faults: list[FaultSpan] | None = None
        self._leads: Leads = {}
        self.runs = Survey()
        self._last_in_line = making_way(
            self._feed.idle, self._staying, self._between_judgements, longest_wait=_EXTRAS_WAIT
        )
        self._extras_thread = SideThread("extras")
        self.forecaster = Forecaster(self, lambda: [*self._feed.ended, *source.ended()], self._last_in_line)
        self._judgements = asyncio.Event()
        self._extras: dict[Hashable, tuple[float, asyncio.Task[Any], Any]] = {}
        # Set once the first load has ended, well or badly.
        self.loaded = asyncio.Event()
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(lambda _: self.loaded.set())

    @property
    def source(self) -> Source:
        return self._feed.source

    @property
    def moment(self) -> Moment:
        """What is on screen, live or replayed."""
        return self._judge.moment

    @property
    def preview(self) -> Preview | None:
        return self._preview if self.moment.fleet.origin.loading else None

    def _show_preview(self, counts: Preview) -> None:
        self._preview = counts
        self.changed()

    @property
    def verdicts_behind(self) -> float:
        return self._judge.behind

    @property
    def provenance(self) -> Provenance:
        return self._history.provenance if self._history else Provenance()

    def contact_at(self) -> float | None:
        return self.source.contact_at()

    def readings(self, node: NodeState) -> AsyncIterator[tuple[Reading, ...]]:
        return self.source.readings(node)

    def replay(self, fleet: Fleet | None) -> None:
        """Shows a past moment, or with None the present again. Watching and recording go on."""
        self._replaying = fleet is not None
        self._judge.show(fleet or self.live, Backlog.OTHER_TIME)

    def prepare_to_close(self, in_a_hurry: bool = False) -> None:
        """Starts the last write while the screen closes. `in_a_hurry` may leave it for `finish_writing`."""
        self._staying.clear()
        if self.recorder:
            if in_a_hurry:
                self.recorder.put_off()
            self.recorder.hurry()

    async def close(self) -> None:
        """Returns once the history is written. A first load that nobody has seen is dropped."""
        self._building.requested = self._building.requested or (self._screen and not self.loaded.is_set())
        self._last_in_line.requested = True
        self._extras_thread.close()
        tasks = [self.task, *(task for _, task, _ in self._extras.values())]
        for task in tasks:
            task.cancel()
        await super().close()
        await asyncio.gather(*tasks, *([self._history.close()] if self._history else []), return_exceptions=True)
        await asyncio.to_thread(self._recording.close)

    async def fleet(self) -> Fleet:
        return self.moment.fleet if self._screen else self.live

    async def faults(self) -> list[FaultSpan] | None:
        return self._faults

    async def survey(self) -> Survey:
        return Survey() if self._replaying else self.runs

    async def fill(self, since: float | None, until: float | None) -> None:
        """That goes on all the time."""

    async def forecasts(self, new: Job | None = None) -> Forecasts:
        fleet = await self.fleet()
        if new is None:
            return Forecasts() if fleet.origin.replay else self.forecaster.latest
        return await self.extra(("start", repr(new)), lambda: self.forecaster.of(fleet, new)) or Forecasts()

    async def from_history(self, question: Callable[[HistoryReader, int], Answer]) -> Answer | None:
        with suppress(PoolwatchError):
            if self.source.recordable:
                return await self.recall(lambda reader, asker: question(reader, asker.cluster))
        return None

    async def reread_diagnostics(self) -> None:
        before = self.tested.runs
        await super().reread_diagnostics()
        if self.tested.runs != before:
            self._take(self.live)

    async def recall(self, question: Callable[[HistoryReader, Asker], Answer]) -> Answer:
        if self._history is None:
            raise HistoryError(
                f"{self.live.origin.name} shows one moment and has no history. History is recorded while the console "
                "or `poolwatch record` watches a cluster; --demo comes with a week of it."
            )
        for _ in range(_FIRST_WRITE_POLLS):
            if not self.recorder or self.recorder.writes or self.recorder.problem or self.provenance.reachable:
                break
            await asyncio.sleep(_POLL)
        origin = self.source.origin()
        return await self._history.read(lambda reader, found: question(reader, Asker(found.id, self.now())), origin)

    async def extra(self, key: Hashable, read: Callable[[], Awaitable[Answer]]) -> Answer | None:
        """One that comes late is announced through `changed`. Until then, the last one stands."""
        now, (asked_at, task, last) = time.monotonic(), self._extras.get(key, (-math.inf, None, None))
        if task is None or (task.done() and now - asked_at > _REREAD):
            self._extras = {
                k: each for k, each in self._extras.items() if now - each[0] < 2 * _REREAD or not each[1].done()
            }
            last, task = task.result() if task else None, asyncio.create_task(_or_none(read))
            self._extras[key] = now, task, last
            if not (await asyncio.wait([task], timeout=_EXTRA_WAIT))[0]:
                task.add_done_callback(lambda done: None if done.cancelled() else self.changed())
        found: Answer | None = task.result() if task.done() else last
        return found

    async def _run(self) -> None:
        work = (
            self._follow(),
            self._judge.run(),
            self._judge.run_ahead(),
            self._follow_faults(),
            self._follow_leads(),
            self._follow_extras(),
        )
        tasks = [*map(asyncio.create_task, work)]
        try:
            await asyncio.gather(*tasks)
        finally:
            # A second cancellation would not wait for the last changes to reach the recorder.
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _follow(self) -> None:
        async with self._feed.running() as feed:
            while True:
                fleet = await feed.next()
                await between_keys()
                self._take(fleet)

    def _take(self, fleet: Fleet) -> None:
        self.live = self.tested.marked(fleet)
        if not fleet.origin.loading:
            self.loaded.set()
        if not self._screen:
            self.changed()
        elif not self._replaying:
            self._judge.show(self.live)

    async def _follow_faults(self) -> None:
        await self.loaded.wait()
        await self.reread_diagnostics()
        settled, whose = 0.0, None
        while self._history:
            began, before = time.time(), self._faults
            since = settled if whose == self.provenance.reachable else 0.0
            # The recorder, the History view and `doctor` each say what is wrong with a history.
            with suppress(PoolwatchError):
                fresh = await self._faults_since(since)
                self._faults = [*(f for f in before or () if f.ended_at is not None and f.ended_at < since), *fresh]
                settled, whose = began - _SETTLED, self.provenance.reachable
            if self._screen and (self._faults or []) != (before or []):
                self._judge.again()
            await asyncio.sleep(_REREAD)
            await self.reread_diagnostics()

    async def _follow_extras(self) -> None:
        """Runs, forecasts and the filling of the history. None of it may delay a verdict."""
        go_to_background(self._extras_thread.submit, self._last_in_line)
        surveyed, turn = asyncio.Event(), asyncio.Lock()

        def found(survey: Survey) -> None:
            before, self.runs = self.runs, survey
            surveyed.set()
            if self._screen and (survey.source or survey != before):
                self._judge.again()

        def path() -> Path | None:
            return self.recorder.path if self.recorder and self.recorder.writes else None

        async def fill() -> None:
            if await surveyed.wait() and self.recorder:
                await keep_filled(self.metrics, lambda: self.live, self.recorder)

        await (self._judgements if self._screen else self.loaded).wait()
        self._between_judgements.set()
        if self.recorder:
            self.recorder.hurry()
        await asyncio.gather(
            follow_runs(self.metrics, lambda: self.live, found, turn),
            self.forecaster.follow(lambda: self.live, path, self._judge.again if self._screen else lambda: None, turn),
            fill(),
        )

    async def _follow_leads(self) -> None:
        asked: set[str] = set()
        asked_at = -math.inf
        while await self._judgements.wait():
            self._judgements.clear()
            moment = self.moment
            troubles = {*map(trouble_of, worth_asking(moment.problems))}
            if not moment.fleet.origin.replay and (troubles - asked or time.monotonic() - asked_at > _LEADS_EVERY):
                asked, asked_at, before = troubles, time.monotonic(), self._leads
                self._leads = await read_leads(self, moment)
                if self._leads != before:
                    self._judge.again()
                # New problems come by the second on a large cluster, and each round is dozens of reads.
                await asyncio.sleep(min(_REREAD, _LEADS_REST * len(troubles)))

    async def _faults_since(self, since: float) -> list[FaultSpan]:
        return await self.recall(lambda reader, asker: faults_in(reader, asker.cluster, since))

    async def _first_verdicts(self, fleet: Fleet, pods: Sequence[Waiting]) -> dict[Key, Verdict]:
        return await asyncio.wrap_future(self._thread.submit_urgent(lambda: self._analyst.first_verdicts(fleet, pods)))

    async def _judged(self, fleet: Fleet, earlier: Analysis | None) -> Moment:
        options, faults, tested = self.options, self._faults, self.tested_by(fleet)
        leads, runs = ({}, Survey()) if fleet.origin.replay else (self._leads, self.runs)

        def work(analyst: Analyst) -> Moment:
            moment = with_leads(analysed_moment(fleet, options.namespace, analyst, earlier), leads)
            return with_offenders(with_tests(with_survey(moment, runs), tested), faults, options.settings.history)

        self._between_judgements.clear()
        try:
            found = await self.analyse(work)
        finally:
            self._between_judgements.set()
        self._judgements.set()
        return found if fleet.origin.replay else replace(found, forecasts=self.forecaster.latest)


async def _or_none(read: Callable[[], Awaitable[Answer]]) -> Answer | None:
    with suppress(PoolwatchError):
        return await read()
    return None


def finish_writing(sessions: Iterable[LiveSession]) -> None:
    """For closed sessions, as the process is about to end."""
    finish_apart([each.recorder for each in sessions if each.recorder])
