"""Runs a source, and turns its changes into Fleets off the event loop."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from poolwatch.backends.sources.base import Source
from poolwatch.backends.storage.history.recorder import Recorder
from poolwatch.core.errors import Interrupt, Interrupted
from poolwatch.core.inventory.builder import Inventory
from poolwatch.core.inventory.parts import assemble
from poolwatch.core.inventory.preview import preview
from poolwatch.core.model.fleet import Fleet, Origin, Placement
from poolwatch.core.model.kube.changes import Change, Listed
from poolwatch.core.model.rules import Rules
from poolwatch.core.model.summary import Preview

# Under churn, changes gather for this long, or for as much processor time as the last Fleet took.
_GATHER = 0.05
# With no change at all, a Fleet is still made this often, so that ages move on.
TICK = 15.0
# A recorder's warnings are looked at this many times in a tick.
_RECORDER_CHECKS = 8
# With fewer pods, the whole Fleet is built at a glance.
_MANY_PODS = 5000


def _is_large(changes: Sequence[Change]) -> bool:
    return any(isinstance(each, Listed) and each.table == "Pod" and len(each.records) >= _MANY_PODS for each in changes)


class Feed:
    """On leaving, what has been received still reaches the recorder, unless `interrupt` is requested."""

    def __init__(
        self,
        source: Source,
        rules: Rules,
        recorder: Recorder | None = None,
        every_gang: bool = False,
        interrupt: Interrupt | None = None,
        tick: float = TICK,
    ) -> None:
        self.source = source
        self.recorder = recorder
        self._is_loaded = False
        # Of the finished pods that the source still had when it was first read.
        self.ended: list[Placement] = []
        self.contact_at: float | None = None
        # Set while no Fleet is being built.
        self.idle = threading.Event()
        self.idle.set()
        self._rules, self._tick = rules, tick
        self._interrupt = interrupt or Interrupt()
        self._inventory = Inventory(rules, every_gang, self._interrupt)
        self._changes: list[Change] = []
        self._stirred = asyncio.Event()
        self._fleet: Fleet | None = None
        self._running: asyncio.Task[None] | None = None
        self._building: asyncio.Future[Fleet | None] | None = None
        self._rested_at = self._took = 0.0
        self._warned: tuple[str, ...] = ()

    @property
    def fleet(self) -> Fleet | None:
        """The newest Fleet. It may be read from any thread."""
        return self._fleet

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Feed"]:
        self._running = asyncio.create_task(self.source.run(self._receive))
        self._running.add_done_callback(lambda _: self._stirred.set())
        self._stirred.set()
        try:
            yield self
        finally:
            self._running.cancel()
            await asyncio.gather(self._running, return_exceptions=True)
            with suppress(Interrupted):
                await self._finish_building()
                if self.recorder and self._changes and not self.source.origin().loading:
                    changes, self._changes = self._changes, []
                    self._publish(await asyncio.to_thread(self._build, changes, self.source.origin()))

    def count_ahead(self, show: Callable[[Preview], None]) -> None:
        """`show` will be given the counts of a large first load, ahead of its Fleet."""

        async def count(origin: Origin) -> None:
            work = partial(preview, [*self._changes], self.source.now(), origin, self._rules, self._interrupt)
            if _is_large(self._changes) and (counts := await asyncio.to_thread(work)):
                show(counts)

        self.source.count = count

    def _receive(self, changes: Sequence[Change]) -> None:
        self._changes += changes
        self._stirred.set()

    async def next(self) -> Fleet:
        """The next Fleet that differs from the last. Raises if the source could not start."""
        assert self._running is not None
        if fleet := await self._finish_building():
            return fleet
        while True:
            await asyncio.sleep(max(0.0, self._rested_at - time.monotonic()))
            await self._next_stir()
            if self._running.done():
                self._running.result()
            origin = self.source.origin()
            if self.recorder:
                self._warned = self.recorder.warnings
                origin = replace(origin, warnings=(*origin.warnings, *self._warned))
            # Building on half a first load would only be done over.
            changes = [] if origin.loading else self._changes
            self._changes = self._changes if origin.loading else []
            if not changes and not self._is_due(origin):
                continue
            self._building = asyncio.get_running_loop().run_in_executor(None, self._build, changes, origin)
            if fleet := await self._finish_building():
                self._rested_at = time.monotonic() + (0 if origin.loading else min(1.0, max(_GATHER, self._took)))
                return fleet

    async def _next_stir(self) -> None:
        """Or the next tick, or a change in the recorder's warnings."""
        while not self._stirred.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(self._tick / (_RECORDER_CHECKS if self.recorder else 1)):
                    await self._stirred.wait()
            if self.recorder is None or self.recorder.warnings != self._warned or self._is_old():
                break
        self._stirred.clear()

    async def _finish_building(self) -> Fleet | None:
        """A build outlives a cancelled `next`, so that its Fleet and its releases are never lost."""
        if (building := self._building) is None:
            return None
        await asyncio.wait([building])
        if self._building is building:
            self._building = None
            self._publish(building.result())
        return building.result()

    async def loaded(self) -> Fleet:
        while (fleet := await self.next()).origin.loading:
            pass
        return fleet

    def _is_due(self, origin: Origin) -> bool:
        last = self._fleet
        return last is None or replace(origin, version=last.origin.version) != last.origin or self._is_old()

    def _is_old(self) -> bool:
        return self._fleet is None or abs(self.source.now() - self._fleet.at) >= self._tick

    def _build(self, changes: Sequence[Change], origin: Origin) -> Fleet | None:
        started = time.thread_time()
        self.idle.clear()
        try:
            if self.source.parts is not None:
                return assemble(self.source.parts, self.source.now(), origin, self._rules, self.source.snapshot)
            changed = self._inventory.apply(changes)
            return self._inventory.fleet(self.source.now(), origin) if changed or self._is_due(origin) else None
        finally:
            self._took = time.thread_time() - started
            self.idle.set()

    def _publish(self, fleet: Fleet | None) -> None:
        if fleet:
            self._fleet, self.contact_at = fleet, self.source.contact_at()
            released = self._inventory.take_released()
            self.ended = self.ended if self._is_loaded else [*self.ended, *released]
            self._is_loaded = not fleet.origin.loading
            if self.recorder:
                self.recorder.observe(fleet, released, self.contact_at)
