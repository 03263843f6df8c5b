"""Forecasts of a cluster's waiting jobs: from its history, and for a watched one, again and again."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from poolwatch.backends.background import off_loop
from poolwatch.backends.storage.history import jobs
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.core.errors import Interrupt, PoolwatchError
from poolwatch.core.model.fleet import Fleet, Placement
from poolwatch.core.model.jobs import Job
from poolwatch.core.simulation.forecast import Forecasts, forecast
from poolwatch.core.simulation.past import Past, PastJob, past_jobs, with_ended
from poolwatch.core.simulation.waiting import Score, Waiter, waiters

if TYPE_CHECKING:
    from poolwatch.engine.session import Session

_REACH, _MOST_PODS = 35 * 86400, 20_000
_POLL, _EVERY, _REREAD = 1.0, 30.0, 300.0
# A round is followed by a rest of so many times its length: a short one if other jobs wait by then, or else a long one.
_REST, _LONG_REST = 10, 100
# The key of a job that has not been submitted.
NEW = ""


class Forecaster:
    """`ended` gives what the source itself knows to have run."""

    def __init__(self, session: "Session", ended: Callable[[], Sequence[Placement]], interrupt: Interrupt) -> None:
        self._session, self._ended, self._interrupt = session, ended, interrupt
        self._past: tuple[float, list[PastJob], Score] | None = None
        self.latest = Forecasts()

    async def _known(self, fleet: Fleet) -> tuple[list[PastJob], Score]:
        def read(history: HistoryReader, cluster: int) -> tuple[Past, Score]:
            return jobs.past_pods(history, cluster, fleet.at - _REACH, fleet.at, _MOST_PODS), jobs.score(
                history, cluster
            )

        if self._past is None or time.monotonic() - self._past[0] > _REREAD:
            past, score = await self._session.from_history(read) or (Past(), Score())
            self._past = (
                time.monotonic(),
                await off_loop(lambda: past_jobs(with_ended(past, self._ended()))),
                score,
            )
        return self._past[1:]

    async def of(self, fleet: Fleet, new: Job | None = None) -> Forecasts:
        """With a `new` job at the end of the line."""
        if self._session.options.files and (saved := self._session.source.findings) and not new:
            return Forecasts(saved.starts)
        waiting = [] if fleet.origin.replay or fleet.origin.stale else await off_loop(waiters, fleet)
        waiting += (
            [Waiter(NEW, f"{new.pod_sets[0].pod.namespace}/Job/{new.pod_sets[0].pod.name}", new, fleet.at)]
            if new
            else []
        )
        if not waiting or fleet.origin.replay:
            return Forecasts()
        past, score = await self._known(fleet)
        return Forecasts(await off_loop(forecast, fleet, waiting, past, self._interrupt), score)

    async def follow(
        self,
        live: Callable[[], Fleet],
        path: Callable[[], Path | None],
        changed: Callable[[], None],
        turn: asyncio.Lock,
    ) -> None:
        """`path` is the history that is being recorded."""
        seen: object = None
        due = 0.0
        while True:
            fleet, began = live(), time.monotonic()
            news = {each.pod.uid for each in fleet.pending}, {gang.title for gang in fleet.gangs if gang.job}
            if news != seen or began > due:
                async with turn:
                    fleet, began = live(), time.monotonic()
                    before, self.latest, seen = self.latest, await self.of(fleet), news
                due = began + max(_EVERY, min(_REREAD, _LONG_REST * (time.monotonic() - began)))
                if self.latest != before:
                    changed()
                if any(news) and not fleet.origin.stale and (file := path()):
                    # The recorder says what is wrong with the file.
                    with suppress(PoolwatchError):
                        waiting = await off_loop(waiters, fleet)
                        await asyncio.to_thread(jobs.note_waits, file, fleet, waiting, self.latest.starts)
            del fleet  # It would outlive many newer ones.
            await asyncio.sleep(max(_POLL, min(_REREAD, _REST * (time.monotonic() - began))))
