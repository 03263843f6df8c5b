"""Watching and recording with no screen: one cluster, or several that fail apart."""

import asyncio
from collections.abc import Callable, Sequence

from poolwatch.backends.sources.feed import Feed
from poolwatch.console.clusters import retry_pauses, twins
from poolwatch.console.flags.options import Options
from poolwatch.console.opening import open_recorder, open_source
from poolwatch.console.output import SIMULATED
from poolwatch.console.publishing import keep_published
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Origin
from poolwatch.core.words import counted

_COMPARE = 1.0


class Watch:
    """`context` is None if this is the only cluster."""

    def __init__(self, context: str | None, options: Options, say: Callable[[str], None], publish: bool) -> None:
        self.context, self.options, self._say, self._publish = context, options, say, publish
        # None while it is not being watched. Any thread may read this.
        self.feed: Feed | None = None
        # The watch that records this cluster in its place.
        self.twin: Watch | None = None
        # Why the last changes were not recorded.
        self.problem: str | None = None

    @property
    def origin(self) -> Origin | None:
        """Once it has loaded."""
        fleet = self.feed and self.feed.fleet
        return fleet.origin if fleet and not fleet.origin.loading else None

    def say(self, message: str, warning: bool = False) -> None:
        self._say("warning: " * warning + (f"{self.context}: {message}" if self.context else message))

    async def run(self) -> None:
        """Until it is cancelled. Raises PoolwatchError if the source cannot start."""
        source = open_source(self.options)
        recorder = open_recorder(self.options) if source.recordable else None
        feed = self.feed = Feed(source, self.options.settings.rules, recorder)
        try:
            async with feed.running():
                await feed.loaded()
                jobs = [self._follow(feed), *([keep_published(feed, self.say)] if self._publish else [])]
                tasks = [*map(asyncio.create_task, jobs)]
                try:
                    await asyncio.gather(*tasks)
                finally:
                    for task in tasks:
                        task.cancel()
        finally:
            self.feed = None
            if recorder:
                await asyncio.to_thread(recorder.close)
                self.problem = recorder.problem

    async def keep_trying(self) -> None:
        told = ""
        for pause in retry_pauses():
            try:
                await self.run()
            except PoolwatchError as error:
                if told != (told := str(error)):
                    self.say(f"Not recorded, and tried again until it answers: {error}", warning=True)
            await asyncio.sleep(pause)

    async def _follow(self, feed: Feed) -> None:
        fleet = feed.fleet
        assert fleet is not None
        if feed.recorder:
            self.say(f"Recording {fleet.origin.name} ({_size(fleet)}) in {feed.recorder.path}")
        elif fleet.origin.simulated:
            self.say(f"{SIMULATED}, and is not recorded", warning=True)
        else:
            self.say("Nothing is recorded")
        told: set[str] = set()
        stale = failing = False
        while True:
            for warning in fleet.warnings:
                if warning not in told:
                    self.say(warning, warning=True)
            told = set(fleet.warnings)
            if stale != bool(fleet.origin.stale):
                stale = not stale
                lost = f"Contact is lost, which leaves a gap: {fleet.origin.stale}"
                self.say(lost if stale else "Contact is back", warning=stale)
            if feed.recorder and failing != bool(feed.recorder.problem):
                failing = not failing
                if not failing:
                    self.say("The history is being written again")
            fleet = await feed.next()


def _size(fleet: Fleet) -> str:
    gpus = sum(pool.total for pool in fleet.pools if pool.unit == "gpu")
    return f"{counted(gpus, 'gpu')}, {counted(len(fleet.nodes), 'node')}"


async def watch_all(watches: Sequence[Watch]) -> None:
    """Until it is cancelled. Of two contexts for one cluster, one stands by for when the other loses contact."""
    by_name = {watch.context or "": watch for watch in watches}
    tasks = {watch: asyncio.create_task(watch.keep_trying()) for watch in watches}
    ending: dict[Watch, asyncio.Task[None]] = {}
    try:
        while True:
            done, _ = await asyncio.wait(tasks.values(), timeout=_COMPARE)
            for task in done:
                task.result()
            origins = {name: watch.origin for name, watch in by_name.items() if watch in tasks and watch.origin}
            for name, first in twins(origins).items():
                watch = by_name[name]
                watch.twin, ending[watch] = by_name[first], tasks.pop(watch)
                ending[watch].cancel()
                watch.say(f"It is the same cluster as {first}, and is left out while that answers", warning=True)
            for watch in [*ending]:
                if ending[watch].done() and not _is_covered(watch):
                    del ending[watch]
                    watch.twin, tasks[watch] = None, asyncio.create_task(watch.keep_trying())
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), *ending.values(), return_exceptions=True)


def _is_covered(watch: Watch) -> bool:
    while watch.twin:
        watch = watch.twin
    return watch.origin is not None and not watch.origin.outage
