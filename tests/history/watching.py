"""A Feed on the real API server, running beside a blocking test."""

import asyncio
import contextlib

from poolwatch.backends.feed import Feed
from poolwatch.backends.history.reader import History, Query
from poolwatch.backends.history.recorder import Recorder
from poolwatch.backends.kube.kubeconfig import load_target
from poolwatch.backends.kube.reflector import Timing
from poolwatch.backends.sources.cluster import ClusterSource
from poolwatch.core.rules import Rules
from tests.support.daemons import ThreadedServer
from tests.support.waiting import until

QUICK = Timing(watch=2, grace=0.5, list_silence=10, first_retry=0.1, longest_retry=0.8, recheck=0.5)


class Watching(ThreadedServer):
    """`fleet` is the newest Fleet, and `fleets` has all since the first load."""

    def __init__(self, kubeconfig, db=None, timing=QUICK, namespace=None):
        self.fleets = []
        self._target, self._timing, self._namespace = load_target(str(kubeconfig)), timing, namespace
        self.recorder = Recorder(db, 90) if db else None

    @contextlib.asynccontextmanager
    async def serve(self):
        source = ClusterSource(self._target, self._namespace, timing=self._timing)
        try:
            async with Feed(source, Rules(), self.recorder).running() as feed:
                self.fleets.append(await feed.loaded())
                self._following = asyncio.create_task(self._follow(feed))
                yield
                self._following.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await self._following
        finally:
            if self.recorder:
                await asyncio.to_thread(self.recorder.close)

    async def _follow(self, feed):
        while True:
            self.fleets.append(await feed.next())

    @property
    def fleet(self):
        if self._following.done():
            self._following.result()
        return self.fleets[-1]

    def holders(self):
        return {placement.pod for placement in self.fleet.placements()}

    def until_holders(self, *pods):
        until(lambda: self.holders() == set(pods))


def recorded(db, **filters):
    with contextlib.closing(History(db)) as history:
        return history.placements(Query(**filters))
