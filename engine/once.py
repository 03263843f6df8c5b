"""A session for a command: it reads only what a request needs, and only once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from poolwatch.backends.kube.target import kubectl_flags
from poolwatch.backends.sources.base import Source
from poolwatch.backends.sources.feed import Feed
from poolwatch.backends.storage.history.answers import Asker
from poolwatch.backends.storage.history.clusters import Recorded
from poolwatch.backends.storage.history.faults import faults_in
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.backends.storage.history.retention import EVERYTHING
from poolwatch.backends.storage.history.writer import write_once
from poolwatch.core.errors import Interrupt, PoolwatchError
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Fleet, Origin, Placement
from poolwatch.core.model.jobs import Job
from poolwatch.core.runs.survey import Survey
from poolwatch.core.simulation.forecast import Forecasts
from poolwatch.core.words import timestamp
from poolwatch.engine.forecasting import Forecaster
from poolwatch.engine.history import History
from poolwatch.engine.metrics.filling import USUAL_REACH, fill
from poolwatch.engine.metrics.following import surveyed
from poolwatch.engine.options import Options
from poolwatch.engine.recorder_link import RecorderLink, no_terminal
from poolwatch.engine.session import Answer, Session
from poolwatch.engine.sources import api_of, history_path, open_source, require_one_source, scratch_history

if TYPE_CHECKING:
    from poolwatch.backends.demo.source import DemoSource


_LOOKING, _PROGRESS_EVERY = 15.0, 3.0


class OneShot(Session):
    """`at` is the moment that files show, and for other sources a moment in the history."""

    def __init__(self, options: Options, at: float | None, say: Callable[[str], None], patience: float | None) -> None:
        super().__init__(options)
        self._at, self._say, self._patience = at, say, patience
        # What has been read so far: a fleet, and one of a history's clusters.
        self.loaded: Fleet | None = None
        self.recorded: tuple[str, Recorded] | None = None
        self._loading: asyncio.Future[Fleet] | None = None
        self._history: History | None = None
        self._path = Path()
        self._ended: list[Placement] = []
        self._stack = AsyncExitStack()
        self._began, self._told_at = time.time(), time.monotonic()
        self._forecasting = Interrupt()
        self._forecaster = Forecaster(self, lambda: [*self._ended, *self.source.ended()], self._forecasting)

    async def close(self) -> None:
        self._forecasting.requested = True
        await super().close()
        await self._stack.aclose()

    @cached_property
    def source(self) -> Source:
        return open_source(self.options, at=self._at if self.options.files else None, once=True)

    def now(self) -> float:
        return self.loaded.at if self.loaded and self._is_one_moment else self._began

    @property
    def _is_one_moment(self) -> bool:
        return bool(self.options.files and not self.options.prometheus_url)

    @property
    def origin(self) -> Origin | None:
        if self.loaded or not self.recorded:
            return self.loaded.origin if self.loaded else None
        return _origin_of(self.options, self.recorded[1])

    async def fleet(self) -> Fleet:
        if self._loading is None:
            past = None if self.options.files else self._at
            self._loading = asyncio.ensure_future(self._load() if past is None else self._past(past))
        self.loaded = await self._loading
        return self.loaded

    async def _load(self) -> Fleet:
        feed = await self._stack.enter_async_context(Feed(self.source, self.options.settings.rules).running())
        try:
            async with asyncio.timeout(self._patience):
                fleet = await feed.loaded()
        except TimeoutError:
            raise PoolwatchError(f"It has not been read in {self._patience:g} s") from None
        self._ended = feed.ended
        await self.reread_diagnostics()
        return self.tested.marked(fleet)

    async def _past(self, at: float) -> Fleet:
        if at > time.time() + 1:
            raise PoolwatchError(f"{timestamp(at)} is in the future")

        def seek(history: HistoryReader, asker: Asker) -> Fleet:
            assert self.origin is not None
            return history.fleet_at(asker.cluster, at, self.origin, self.options.settings.rules)

        return await self.recall(seek)

    async def recall(self, question: Callable[[HistoryReader, Asker], Answer]) -> Answer:
        def ask(reader: HistoryReader, cluster: Recorded) -> Answer:
            self.recorded = reader.name, cluster
            return question(reader, Asker(cluster.id, self.now(), made_from))

        made_from = "file" if self._is_one_moment else "demo" if self.options.demo else None
        history, first = await self._open(), not self.recorded
        try:
            return await history.read(ask, self.source.origin() if made_from or self.options.files else None)
        finally:
            if first and (notice := history.notice()):
                self._say(notice)

    async def faults(self) -> list[FaultSpan] | None:
        return await self.from_history(faults_in)

    async def from_history(self, question: Callable[[HistoryReader, int], Answer]) -> Answer | None:
        if self.options.is_cluster or self.options.local:
            # The recorder, the History view and `doctor` each say what is wrong with a history.
            with suppress(PoolwatchError):
                history, origin = await self._open(), (await self.fleet()).origin
                return await history.read(lambda reader, cluster: question(reader, cluster.id), origin)
        return None

    async def forecasts(self, new: Job | None = None) -> Forecasts:
        return await self._forecaster.of(await self.fleet(), new)

    def tell_progress(self, doing: str, share: float) -> None:
        if time.monotonic() - self._told_at > _PROGRESS_EVERY:
            self._told_at = time.monotonic()
            self._say(f"{doing}: {share:.0%}")

    async def survey(self) -> Survey:
        fleet = await self.fleet()
        if fleet.origin.replay and not self.options.prometheus_url and not self._has_a_source():
            return Survey()
        found = await surveyed(self.metrics, fleet, Survey())
        if found.problem:
            self._say(f"warning: Whether jobs are working is unknown: {found.problem}")
        return found

    def _has_a_source(self) -> bool:
        """A history can be read on a machine that has no kubeconfig."""
        with suppress(PoolwatchError):
            return self.source is not None
        return False

    async def fill(self, since: float | None, until: float | None) -> None:
        history, options = await self._open(), self.options
        try:
            if options.demo or (options.prometheus_url if options.files else await self._has_a_store(history)):
                await self._fill(since, min(until or self._began, self._began))
        except PoolwatchError as error:
            self._say(f"warning: What was not watched cannot be filled in: {error}")

    async def _has_a_store(self, history: History) -> bool:
        """A recorder fills its own history. The cluster is not read for nothing, and may be out of reach."""
        options, link = self.options, history.link
        if not (options.may_have_a_store and options.settings.history.record):
            return False
        if link and (await link.reached() or link.problem or link.unasked):
            return False
        if options.prometheus_url:
            return True
        try:
            api = api_of(open_source(options, terminal=no_terminal))
        except PoolwatchError:
            return False
        assert api is not None
        with suppress(TimeoutError):
            async with api, asyncio.timeout(_LOOKING):
                return await self.metrics.find(api) is not None
        return False

    async def _fill(self, since: float | None, until: float) -> None:
        fleet = await self.fleet()
        span = (until - USUAL_REACH if since is None else since, until)
        meters = await self.metrics.sources(fleet, [span])
        if self.options.is_cluster and meters:
            await asyncio.to_thread(write_once, self._path, self.options.settings.history.retention, fleet)

        for meter in (each for each in meters if each.keeps_the_past):
            await fill(self._path, fleet, meter, span, partial(self.tell_progress, f"Reading {meter.name}"))

    async def extra(self, key: Hashable, read: Callable[[], Awaitable[Answer]]) -> Answer | None:
        with suppress(PoolwatchError):
            return await read()
        return None

    async def _open(self) -> History:
        options = self.options
        require_one_source(options)
        if options.containarium:
            raise PoolwatchError("Containarium has no history")
        if self._history is None:
            path = await self._make_up() if options.files or options.demo else history_path(options)
            self._path = path
            self._history = History(options, path, RecorderLink(options, None) if options.asks_a_recorder else None)
            self._stack.push_async_callback(self._history.close)
        return self._history

    async def _make_up(self) -> Path:
        """The demo's past, or the one moment of a saved file, in a history that is thrown away afterwards."""
        path = self._stack.enter_context(scratch_history())
        if self.options.demo:
            await asyncio.to_thread(cast("DemoSource", self.source).backfill, path, self.options.settings.rules)
            return path
        fleet = await self.fleet()
        await asyncio.to_thread(write_once, path, EVERYTHING, fleet, self._ended)
        moment = f"A saved file shows one moment, {timestamp(fleet.at)}: what was deleted before it is not listed"
        for warning in (*[moment] * self._is_one_moment, *fleet.warnings):
            self._say(f"warning: {warning}")
        return path


def _origin_of(options: Options, cluster: Recorded) -> Origin:
    """With the flags that lead to the cluster that was recorded."""
    if not options.is_cluster:
        return Origin(kind="demo" if options.demo else "local", name=cluster.name, simulated=options.demo)
    # Never the current context, which may be another cluster by the time that a command is run.
    flags = kubectl_flags(options.kubeconfig, options.context or cluster.name, options.as_user, options.as_groups)
    return Origin(
        kind="cluster", name=cluster.name, server=cluster.server, cluster_uid=cluster.uid, kubectl_flags=flags
    )
