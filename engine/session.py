"""What a request can use of one cluster."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from poolwatch.backends.sources.base import Source
from poolwatch.backends.storage.history.answers import Asker
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.errors import Interrupt, PoolwatchError
from poolwatch.core.health.fitness import Tested
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.jobs import Job
from poolwatch.core.runs.survey import Survey
from poolwatch.core.simulation.forecast import Forecasts
from poolwatch.engine.metrics.link import MetricsLink
from poolwatch.engine.options import Options
from poolwatch.engine.side_thread import SideThread

Answer = TypeVar("Answer")


class Request(ABC, Generic[Answer]):
    """Subclasses are frozen dataclasses of plain data, so that a request can be compared and sent to a process."""

    @abstractmethod
    async def run(self, session: "Session") -> Answer:
        """Raises PoolwatchError if there is no answer."""


class Session(ABC):
    def __init__(self, options: Options, interrupt: Interrupt | None = None) -> None:
        self.options = options
        # What long work has last said of itself.
        self.progress = ""
        # By node, how far its diagnostic has got.
        self.stages: dict[str, str] = {}
        self.tested = Tested()
        self._thread = SideThread("analysis")
        self._analyst = Analyst(interrupt, self._thread.do_urgent)
        self.metrics = MetricsLink(options, lambda: self.source)

    async def ask(self, request: Request[Answer]) -> Answer:
        return await request.run(self)

    async def analyse(self, work: Callable[[Analyst], Answer]) -> Answer:
        """Runs on the one thread that may use the analyst."""
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._analyst)))

    async def close(self) -> None:
        self._analyst.interrupt.requested = True
        self._thread.close()
        await self.metrics.close()

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @abstractmethod
    async def fleet(self) -> Fleet:
        """The moment that is being asked about."""

    @abstractmethod
    async def recall(self, question: Callable[[HistoryReader, Asker], Answer]) -> Answer:
        """Asks the cluster's history, on another thread."""

    @abstractmethod
    async def faults(self) -> list[FaultSpan] | None:
        """All that the history has. None if there is no history to ask."""

    @abstractmethod
    async def extra(self, key: Hashable, read: Callable[[], Awaitable[Answer]]) -> Answer | None:
        """Something that adds to an answer, such as events. None if it cannot be had, or not yet."""

    @abstractmethod
    async def survey(self) -> Survey:
        """Of the running jobs at the moment that is being asked about."""

    @abstractmethod
    async def fill(self, since: float | None, until: float | None) -> None:
        """Has the history take from a store what it lacks of a span. A failure is told, and is no error."""

    @abstractmethod
    async def forecasts(self, new: Job | None = None) -> Forecasts:
        """Of what waits, or of a `new` job if it were submitted now."""

    @abstractmethod
    async def from_history(self, question: Callable[[HistoryReader, int], Answer]) -> Answer | None:
        """For what only adds to an answer: None if the cluster has no history, or that cannot be read."""

    async def reread_diagnostics(self) -> None:
        from poolwatch.engine.diagnosing import tested

        # The recorder, the History view and `doctor` each say what is wrong with a history.
        with suppress(PoolwatchError):
            self.tested = await tested(self.options, self.source, self.source.origin())

    def tested_by(self, fleet: Fleet) -> Tested:
        """Diagnostics are of the present."""
        return Tested() if fleet.origin.replay else self.tested

    def tell_progress(self, doing: str, share: float) -> None:
        """Any thread may call it."""
        self.progress = f"{doing}: {share:.0%}"

    def now(self) -> float:
        return self.source.now()
