"""One source as the console sees it: the moment on screen, live or replayed, kept judged off the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

from msgspec.structs import replace

from poolwatch.backends.sources.base import Source
from poolwatch.backends.sources.feed import TICK, Feed
from poolwatch.console.app.archive import Archive
from poolwatch.console.app.keys_first import making_way
from poolwatch.console.app.side_thread import SideThread
from poolwatch.console.flags.options import Options
from poolwatch.console.moment import Moment, analysed_moment
from poolwatch.console.offenders import Offenders
from poolwatch.console.opening import recording
from poolwatch.core.diagnosis.analysis import Analysis, Analyst
from poolwatch.core.model.fleet import Fleet

_Answer = TypeVar("_Answer")
# A fleet that is judged this quickly is shown with its judgement. A slower one is shown ahead of it.
_AT_A_GLANCE = 0.05
# After a slow round, judging rests for as long as it took, or until this long after it began.
_PACE = 0.9
# However slow the verdicts are, a pool is scored again this often.
_LONGEST_UNSCORED = 2.0


class Session:
    def __init__(self, options: Options, source: Source, tick: float = TICK) -> None:
        self.options, self.source = options, source
        self.changed: Callable[[], None] = lambda: None
        self.live = Fleet(at=source.now(), origin=source.origin(), rules=options.settings.rules)
        self.moment = Moment(self.live, options.namespace)
        self._recording = ExitStack()
        self._recorder = None
        if options.settings.history.record or options.demo:
            self._recorder = self._recording.enter_context(recording(options, source))
        self.archive = Archive(options, source, self._recorder)
        self._replayed: Fleet | None = None
        self._building = making_way()
        self._feed = Feed(source, options.settings.rules, self._recorder, interrupt=self._building, tick=tick)
        self._staying = threading.Event()
        self._staying.set()
        self._analyst = Analyst(making_way(self._feed.idle, self._staying))
        self._offenders = Offenders(options, self.archive.link)
        self._thread = SideThread("analysis")
        self._unjudged = asyncio.Event()
        self._urgent = asyncio.Event()
        self._quick = False
        # When the oldest change that the verdicts on screen do not know of was shown.
        self._behind_since: float | None = None
        # Set once the first load has ended, well or badly.
        self.loaded = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    def prepare_to_close(self) -> None:
        """Textual takes a fifth of a second to give the terminal back, in which a first write can be under way."""
        self._staying.clear()
        if self._recorder:
            self._recorder.hurry()

    async def close(self) -> None:
        """Returns once the history is written. A first load that nobody has seen is dropped."""
        self._building.requested = self._building.requested or not self.loaded.is_set()
        self.task.cancel()
        self._analyst.interrupt.requested = True
        self.loaded.set()
        await asyncio.gather(self.task, return_exceptions=True)
        self._thread.close()
        self.archive.close()
        await asyncio.to_thread(self._recording.close)

    async def compute(self, work: Callable[[Analyst], _Answer]) -> _Answer:
        """Runs on the one thread that may use the analyst."""
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._analyst)))

    def replay(self, fleet: Fleet | None) -> None:
        """Shows a past moment, or with None the present again. Watching and recording go on."""
        self._replayed = fleet
        # The judgement of another time must not stand beside this one.
        self.moment = self.moment if self._quick else Moment(self._wanted, self.options.namespace)
        self._urgent.set()
        self._offer()

    @property
    def verdicts_behind(self) -> float:
        """By how many seconds the verdicts on screen trail the counts."""
        return time.monotonic() - self._behind_since if self._behind_since and self.moment.judged else 0.0

    @property
    def _wanted(self) -> Fleet:
        return self._replayed or self.live

    async def _run(self) -> None:
        judging = asyncio.create_task(self._keep_judging())
        following = asyncio.create_task(self._follow())
        try:
            for task in (await asyncio.wait([judging, following], return_when="FIRST_COMPLETED"))[0]:
                task.result()
        finally:
            judging.cancel()
            following.cancel()
            await asyncio.gather(judging, following, return_exceptions=True)

    async def _follow(self) -> None:
        async with self._feed.running() as feed:
            while True:
                self.live = await feed.next()
                if not self.live.origin.loading:
                    self.loaded.set()
                if self._replayed is None:
                    self._offer()

    def _offer(self) -> None:
        if not self._wanted.origin.loading:
            self._unjudged.set()
        if not self._quick:
            self._show_ahead()

    def _show_ahead(self) -> None:
        self._behind_since = self._behind_since or time.monotonic()
        self.moment = replace(self.moment, fleet=self._wanted)
        self.changed()

    def _turn_slow(self) -> None:
        """The present does not wait for a judgement that takes longer than the last."""
        if self._quick and self._replayed is None and not self.moment.fleet.origin.replay:
            self._quick = False
            self._show_ahead()

    async def _keep_judging(self) -> None:
        snapshot, repacked_at = None, 0.0
        while True:
            await self._unjudged.wait()
            self._unjudged.clear()
            fleet, started = self._wanted, time.monotonic()
            # A large fleet's verdicts wait for no score. One pool's follows them, if there is time.
            earlier = None if self._quick or self._urgent.is_set() else self.moment.analysis
            self._urgent.clear()
            analysis = await self._judge(fleet, started, earlier, repacks=0)
            has_time = time.monotonic() - started < _PACE / 3 or started - repacked_at > _LONGEST_UNSCORED
            if analysis.trailing and has_time and not self._urgent.is_set():
                analysis, repacked_at = await self._judge(fleet, started, analysis, repacks=1), started
            took = time.monotonic() - started
            # A round in which only time has moved on says nothing of the next.
            if fleet.snapshot is not snapshot:
                snapshot, self._quick = fleet.snapshot, took < _AT_A_GLANCE and not analysis.trailing
            if analysis.trailing:
                self._unjudged.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._quick else min(took, _PACE - took)):
                    await self._urgent.wait()

    async def _judge(self, fleet: Fleet, started: float, earlier: Analysis | None, repacks: int) -> Analysis:
        overdue = asyncio.get_running_loop().call_later(_AT_A_GLANCE, self._turn_slow)
        try:
            judged = await self.analyse(fleet, earlier, repacks)
        finally:
            overdue.cancel()
        if not self._urgent.is_set():
            self._behind_since = None if judged.fleet is self._wanted else started
            self.moment = replace(judged, fleet=self._wanted)
            self.changed()
        return judged.analysis

    async def analyse(self, fleet: Fleet, earlier: Analysis | None = None, repacks: int = 1) -> Moment:
        def work(analyst: Analyst) -> Moment:
            return self._offenders.added_to(analysed_moment(fleet, self.options.namespace, analyst, earlier, repacks))

        return await self.compute(work)
