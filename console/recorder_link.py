"""Keeps a console in touch with a recorder: finds it, notices that it is away, and goes back to it."""

import asyncio
import math
import time
from contextlib import suppress

from poolwatch.backends.sources.base import Source
from poolwatch.backends.storage.history.database import RecorderAway
from poolwatch.backends.storage.history.faults import faults_in
from poolwatch.console.flags.options import Options
from poolwatch.console.shared_history import NotLookedFor, RecorderRefused, Shared, api_of, greet, reaching
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.outages import FaultSpan

# In seconds: between two tries for one that is away, one that refused, and one that is not installed.
_AWAY, _REFUSED, _ABSENT = 5.0, 60.0, 300.0
_CHECK = 30.0
_LOAD_POLL = 0.25
# Faults that ended this long before the last look are taken as they were. It is far more than two clocks differ by.
_SETTLED = 3600.0


class RecorderLink:
    """`problem` says why a recorder that is given or installed is not being read."""

    def __init__(self, options: Options, source: Source) -> None:
        self._options, self._source = options, source
        self.shared: Shared | None = None
        self.problem: PoolwatchError | None = None
        # All that the recorder has of this cluster, while it answers. Any thread may read this.
        self.faults: list[FaultSpan] | None = None
        self._tried = asyncio.Event()
        self._lost = asyncio.Event()
        self._task = asyncio.create_task(self._keep())

    def close(self) -> None:
        self._task.cancel()
        self._tried.set()
        if shared := self.shared:
            self.shared = None
            shared.history.close()

    async def reached(self) -> Shared | None:
        """Waits only for the first try."""
        await self._tried.wait()
        return self.shared

    def lose(self, shared: Shared, error: RecorderAway) -> None:
        if shared is self.shared:
            self.shared, self.problem = None, error
            self._lost.set()

    async def _keep(self) -> None:
        try:
            if not self._source.recordable:
                return  # It stands in for a cluster that could not be read.
            # The first screen comes first, and the cluster's UID is known only by then.
            while self._source.origin().loading:
                await asyncio.sleep(_LOAD_POLL)
            while True:
                pause = await self._visit()
                self._tried.set()
                await asyncio.sleep(pause)
        finally:
            self._tried.set()

    async def _visit(self) -> float:
        """Returns how long to wait before the next."""
        origin = self._source.origin()
        try:
            async with reaching(self._options, origin, api_of(self._source)) as shared:
                if shared is None:
                    # Between two pods of a Deployment there is none.
                    self.problem = None if isinstance(self.problem, RecorderRefused) else self.problem
                    return _AWAY if self.problem else _ABSENT
                if shared.cluster is None:
                    raise RecorderRefused(f"{shared.history.name} has nothing on {origin.name}")
                self.shared, self.problem = shared, None
                self._lost.clear()
                self._tried.set()
                await self._stay(shared, shared.cluster.id, origin.cluster_uid)
        except NotLookedFor:
            return _AWAY if self.problem else _CHECK
        except PoolwatchError as error:
            self.problem = error
        finally:
            self.shared = self.faults = None
        return _REFUSED if isinstance(self.problem, RecorderRefused) else _AWAY

    async def _stay(self, shared: Shared, cluster: int, uid: str | None) -> None:
        """Until the recorder is lost, or the cluster is rebuilt."""
        settled = -math.inf
        while not self._lost.is_set() and self._source.origin().cluster_uid == uid:
            now = time.time()
            try:
                fresh = await asyncio.to_thread(faults_in, shared.history, cluster, max(0.0, settled), None)
            except RecorderAway:
                raise
            except PoolwatchError:
                pass  # It is busy.
            else:
                earlier = (f for f in self.faults or () if f.ended_at is not None and f.ended_at < settled)
                self.faults, settled = [*earlier, *fresh], now - _SETTLED
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK):
                    await self._lost.wait()
            if not self._lost.is_set():
                await greet(shared.history)
