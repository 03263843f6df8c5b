"""The clusters of `--contexts`, each kept watched by itself: one that fails is tried again, and holds up no other."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from poolwatch.backends.kube.buffers import use_small_buffers
from poolwatch.backends.kube.credentials import Terminal
from poolwatch.backends.kube.errors import ApiError, CredentialError, Forbidden, KubeError
from poolwatch.backends.kube.reflector import AMONG_SEVERAL
from poolwatch.backends.sources.unread import Unread
from poolwatch.console.app.session import Session
from poolwatch.console.clusters import Member, members, retry_pauses, twin_fleets
from poolwatch.console.flags.options import Options
from poolwatch.console.moment import Moment
from poolwatch.console.opening import open_source
from poolwatch.console.together import TWIN, Absence, Seen, seen_as
from poolwatch.core.errors import PoolwatchError

# How often a Fleet is made when nothing changes. A history takes a minute without one for a gap.
_TICK, _NEVER = 40.0, 86400.0
# Is told of a fault in Poolwatch itself.
Broke = Callable[[BaseException | None], None]


def _absence(error: PoolwatchError) -> Absence:
    if isinstance(error, CredentialError) or (isinstance(error, ApiError) and error.status == 401):
        return Absence("sign-in", str(error))
    if isinstance(error, Forbidden) or (isinstance(error, ApiError) and error.status == 403):
        return Absence("forbidden", str(error))
    return Absence("down" if isinstance(error, KubeError) else "unread", str(error))


class Watched:
    """`session` is a stand-in for as long as `failure` is set. `changed` is told of every change to either."""

    def __init__(self, member: Member, terminal: Terminal, changed: Callable[["Watched"], None], broke: Broke) -> None:
        self.context, self._options = member
        self.failure: Absence | None = None
        self.twin: str | None = None
        self._terminal, self._changed, self._broke = terminal, changed, broke
        self._may_prompt = self._would_prompt = False
        self._again = asyncio.Event()
        self.session = self._stand_in = Session(replace(self._options, demo=False), Unread(self.context), _NEVER)
        self._tasks: list[asyncio.Task[None]] = []
        self.start()

    def start(self) -> None:
        self.twin, task = None, asyncio.create_task(self._keep())
        task.add_done_callback(lambda _: None if task.cancelled() else self._broke(task.exception()))
        self._tasks = [*(each for each in self._tasks if not each.done()), task]

    @property
    def has_views(self) -> bool:
        return self.session is not self._stand_in

    def seen(self) -> Seen:
        if self.twin:
            return Seen(self.context, None, Absence(TWIN, f"It is the same cluster as {self.twin}, and counts once"))
        if self.failure:
            return Seen(self.context, None, self.failure)
        moment = self.session.moment
        # A replay's moment stays until the present has been judged again.
        return seen_as(self.context, Moment(self.session.live) if moment.fleet.origin.replay else moment)

    def repeats(self, other: str) -> None:
        """A second watch of a live cluster is ended. A second file of one shows another time, and stays open."""
        self.twin = other
        if not self._options.files:
            self._stop()
            self._show(self._stand_in)

    async def sign_in(self) -> None:
        self._may_prompt = True
        if not self.has_views:
            self._again.set()
        else:
            await self.session.source.sign_in()

    async def close(self) -> None:
        self._stop()
        await asyncio.gather(*self._tasks, self._stand_in.close(), return_exceptions=True)

    def _stop(self) -> None:
        # A second cancellation would not wait for the history to be written.
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()

    @contextmanager
    def _lend_terminal(self) -> Iterator[None]:
        """Only on request, since a prompt takes every cluster off the screen."""
        allowed, self._may_prompt = self._may_prompt, False
        self._would_prompt = not allowed
        if not allowed:
            raise PoolwatchError("other clusters are on screen")
        with self._terminal():
            yield

    def _show(self, session: Session) -> None:
        self.session.changed = lambda: None
        self.session, session.changed = session, lambda: self._changed(self)
        self._changed(self)

    async def _keep(self) -> None:
        for pause in retry_pauses():
            self._would_prompt = False
            self._again.clear()
            try:
                await self._watch()
            except PoolwatchError as error:
                asks = Absence("sign-in", "Its credential plugin asks for a sign-in")
                self.failure = asks if self._would_prompt else _absence(error)
                self._show(self._stand_in)
            # Each try of a plugin that prompts may open a browser, and a file does not mend.
            waits = self._would_prompt or not self._options.is_cluster
            with suppress(TimeoutError):
                async with asyncio.timeout(None if waits else pause):
                    await self._again.wait()

    async def _watch(self) -> None:
        """Ends only by failing. A later try stays out of sight until it has loaded."""
        session = Session(
            self._options, open_source(self._options, terminal=self._lend_terminal, timing=AMONG_SEVERAL), _TICK
        )
        session.task.add_done_callback(lambda _: session.loaded.set())
        try:
            if self.failure:
                await session.loaded.wait()
            if not session.task.done():
                self.failure = None
                self._show(session)
            await session.task
        finally:
            await asyncio.shield(session.close())


class Clusters:
    def __init__(self, options: Options, terminal: Terminal) -> None:
        self._members, self._terminal = members(options), terminal
        use_small_buffers()
        self.changed: Callable[[Watched], None] = lambda watched: None
        self.watched: dict[str, Watched] = {}
        self._closed = False

    def start(self, broke: Broke) -> None:
        self.watched = {each.context: Watched(each, self._terminal, self._changed, broke) for each in self._members}

    def seen(self) -> list[Seen]:
        return [each.seen() for each in self.watched.values()]

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(each.close() for each in self.watched.values()))

    def _changed(self, watched: Watched) -> None:
        if self._closed:
            return
        fleets = {name: each.session.live for name, each in self.watched.items() if not each.twin}
        for name, first in twin_fleets(
            {name: each for name, each in fleets.items() if not each.origin.loading}
        ).items():
            if not self.watched[name].twin:
                for each in self.watched.values():
                    if each.twin == name:
                        each.twin = first
                self.watched[name].repeats(first)
        for each in self.watched.values():
            # Its own credentials or address may still work.
            if each.twin == watched.context and watched.session.live.origin.outage:
                each.start()
        self.changed(watched)
