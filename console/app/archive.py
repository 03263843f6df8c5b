"""The console's questions to the history, asked off the event loop: to a recorder while one answers, else the file."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from poolwatch.backends.sources.base import Source
from poolwatch.backends.storage.history.database import HistoryError, RecorderAway
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.backends.storage.history.recorder import Recorder
from poolwatch.console.flags.options import Options
from poolwatch.console.opening import history_path
from poolwatch.console.recorder_link import RecorderLink

_Answer = TypeVar("_Answer")
_FIRST_WRITE_POLLS, _POLL = 100, 0.1


class Archive:
    def __init__(self, options: Options, source: Source, recorder: Recorder | None) -> None:
        self._source, self._recorder = source, recorder
        self._path = recorder.path if recorder else history_path(options) if source.recordable else None
        self._history: HistoryReader | None = None
        self._opening = asyncio.Lock()
        self.link = RecorderLink(options, source) if options.asks_a_recorder else None
        # The recorder that gave the last answer, if one did.
        self.answered_by: str | None = None
        self.answered_locally = False

    def close(self) -> None:
        if self.link:
            self.link.close()
        if self._history:
            self._history.close()

    async def ask(self, question: Callable[[HistoryReader, int], _Answer]) -> _Answer:
        """`question` is given the history and this source's cluster in it."""
        if self.link and (shared := await self.link.reached()) and shared.cluster:
            try:
                answer = await asyncio.to_thread(question, shared.history, shared.cluster.id)
            except RecorderAway as error:
                self.link.lose(shared, error)
            else:
                self.answered_by, self.answered_locally = shared.history.name, False
                return answer
        self.answered_by, self.answered_locally = None, True
        return await self._ask_the_file(question)

    async def _ask_the_file(self, question: Callable[[HistoryReader, int], _Answer]) -> _Answer:
        origin = self._source.origin()
        if self._path is None:
            raise HistoryError(
                f"{origin.name} shows one moment and has no history. History is recorded while the console or "
                "`poolwatch record` watches a cluster; --demo comes with a week of it."
            )
        for _ in range(_FIRST_WRITE_POLLS):
            if not self._recorder or self._recorder.writes or self._recorder.problem:
                break
            await asyncio.sleep(_POLL)
        async with self._opening:
            history = self._history = self._history or await asyncio.to_thread(HistoryReader, self._path)

        def answer() -> _Answer:
            cluster = history.cluster_of(self._source.origin())
            if cluster is None:
                raise HistoryError(f"Nothing has been recorded of {origin.name} yet")
            return question(history, cluster.id)

        return await asyncio.to_thread(answer)
