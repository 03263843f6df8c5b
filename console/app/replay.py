"""The replay's clock: where it stands, and how it moves."""

import asyncio
from collections.abc import Callable

from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.console.app.session import Session
from poolwatch.core.errors import PoolwatchError
from poolwatch.widgets.keys import shown
from poolwatch.widgets.text import local_time

SPEEDS = (1, 10, 60, 300, 1800)
_FRAME = 0.5
_USUAL_START = 3600


class Replay:
    """`at` is None while the present is shown."""

    def __init__(self, session: Session, tell: Callable[[str], None]) -> None:
        self.at: float | None = None
        self.speed = 60
        self._session, self._tell = session, tell
        self._playing: asyncio.Task[None] | None = None
        # Moves take turns, so that two quick steps are two steps.
        self._turn = asyncio.Lock()

    @property
    def playing(self) -> bool:
        return self._playing is not None and not self._playing.done()

    async def start(self) -> None:
        """An hour ago, or as near to that as has been recorded."""
        extent = await self._session.archive.ask(HistoryReader.extent)
        now = self._session.source.now()
        await self.seek(max(now - _USUAL_START, extent[0] if extent else now))

    async def seek(self, at: float) -> None:
        async with self._turn:
            await self._show(at)

    async def step(self, forward: bool) -> None:
        self.pause()
        async with self._turn:
            if (at := self.at) is not None:
                found = await self._session.archive.ask(
                    lambda history, cluster: history.next_event(cluster, at, forward)
                )
                if found is None:
                    raise PoolwatchError(f"No GPU was placed or released {'after' if forward else 'before'} this")
                await self._show(min(found, self._session.source.now()))

    async def _show(self, at: float) -> None:
        live = self._session.live
        if at > self._session.source.now() + 1:
            raise PoolwatchError(f"{local_time(at)} is in the future")
        fleet = await self._session.archive.ask(
            lambda history, cluster: history.fleet_at(cluster, at, live.origin, live.rules)
        )
        self.at = at
        self._session.replay(fleet)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[max(0, min(SPEEDS.index(self.speed) + steps, len(SPEEDS) - 1))]

    def play(self) -> None:
        self._playing = asyncio.create_task(self._play())

    def pause(self) -> None:
        if self._playing:
            self._playing.cancel()
            self._playing = None

    def stop(self) -> None:
        self.pause()
        self.at = None
        self._session.replay(None)

    async def _play(self) -> None:
        try:
            while self.at is not None and (at := self.at + self.speed * _FRAME) < self._session.source.now():
                await asyncio.gather(self.seek(at), asyncio.sleep(_FRAME))
            self._tell(f"The replay has reached the present. {shown('replay')} goes back to live.")
        except PoolwatchError as error:
            self._tell(str(error))
