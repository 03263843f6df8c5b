"""One cluster or many, kept watched for the console or for `poolwatch record`."""

import asyncio
from collections.abc import Callable
from typing import Any

from poolwatch.backends.kube.credentials import Terminal
from poolwatch.backends.kube.reflector import AMONG_SEVERAL
from poolwatch.core.errors import PoolwatchError
from poolwatch.engine.cluster import Cluster, State
from poolwatch.engine.members import duplicates, members
from poolwatch.engine.options import Options
from poolwatch.engine.reply import Reply
from poolwatch.engine.session import Answer, Request

# How long a cluster among several can be silent before that is noticed.
LONGEST_SILENCE = int(AMONG_SEVERAL.watch + AMONG_SEVERAL.grace)


class WatchedClusters:
    """Of two contexts for one cluster, one stands by for when the other loses contact."""

    def __init__(self, options: Options, terminal: Terminal | None = None) -> None:
        self._members, self._terminal = members(options), terminal
        self.changed: Callable[[Cluster], None] = lambda cluster: None
        self.by_context: dict[str, Cluster] = {}
        # The last reply of each cluster to each kind of request.
        self._replies: dict[tuple[str, type], tuple[Request[Any], Reply[Any]]] = {}
        self._closed = False

    def start(self, crashed: Callable[[BaseException | None], None]) -> None:
        self.by_context = {
            each.context: Cluster(each, self._terminal, self._changed, crashed) for each in self._members
        }

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(each.close() for each in self.by_context.values()))

    @property
    def distinct(self) -> list[Cluster]:
        return [each for each in self.by_context.values() if each.state is not State.DUPLICATE]

    async def ask(self, request: Request[Answer], but: str | None = None) -> list[Reply[Answer]]:
        """A cluster is asked the same again only if it has changed."""
        return await asyncio.gather(*(self._reply(each, request) for each in self.distinct if each.context != but))

    async def _reply(self, cluster: Cluster, request: Request[Answer]) -> Reply[Answer]:
        context, fleet = cluster.context, await cluster.session.fleet()
        if absence := cluster.absence:
            return Reply(context, error=": ".join(absence))
        asked, reply = self._replies.get((context, type(request)), (None, None))
        if reply is None or asked != request or reply.fleet is not fleet:
            try:
                reply = Reply(context, await cluster.session.ask(request), None, fleet.origin, fleet)
            except PoolwatchError as error:
                reply = Reply(context, None, str(error), fleet.origin, fleet)
            self._replies[context, type(request)] = request, reply
        return reply

    def _changed(self, cluster: Cluster) -> None:
        if self._closed:
            return
        loaded = {each.context: each.session.live for each in self.distinct if not each.session.live.origin.loading}
        for context, first in duplicates(loaded).items():
            if self.by_context[context].state is not State.DUPLICATE:
                for each in self._duplicates_of(context):
                    each.detail = first
                self.by_context[context].repeats(first)
        # Their own credentials or addresses may still work.
        for each in self._duplicates_of(cluster.context) if cluster.session.live.origin.outage else ():
            each.start()
        self.changed(cluster)

    def _duplicates_of(self, context: str) -> list[Cluster]:
        return [each for each in self.by_context.values() if each.state is State.DUPLICATE and each.detail == context]
