"""Pages that put one question to every cluster."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual.app import ComposeResult

from poolwatch.console.app.watched import Clusters, Watched
from poolwatch.console.flags.subjects import find_subject
from poolwatch.console.pages.base import Inspector, Latest, TextPage
from poolwatch.console.pages.fit import TypedJob
from poolwatch.console.pages.fleet import FleetNavigator
from poolwatch.console.pages.pending import WaitingPage
from poolwatch.console.together import TWIN
from poolwatch.console.wording.clusters import Reply, same_job_lines, sighting, where_it_starts, who_holds
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.elsewhere import verdict_in, whole_job
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.jobs import Job, JobVerdict
from poolwatch.widgets.keys import Hint, hints
from poolwatch.widgets.text import Cell, toned

_Answer = TypeVar("_Answer")
_MOST_FOOT_LINES = 8


class _Poll(Generic[_Answer]):
    """Asks each cluster on its own thread, and again only if it has changed. A string says why one has no answer."""

    def __init__(self, clusters: Clusters, question: Callable[[Fleet, Analyst], _Answer], but: str = "") -> None:
        self._clusters, self._question, self._but = clusters, question, but
        self._known: dict[str, tuple[Fleet, _Answer | str]] = {}

    async def answers(self) -> dict[str, _Answer | str]:
        asked = [each for each in self._clusters.watched.values() if not each.twin and each.context != self._but]
        found = await asyncio.gather(*map(self._ask, asked))
        return {each.context: answer for each, answer in zip(asked, found, strict=True)}

    async def _ask(self, watched: Watched) -> _Answer | str:
        context, moment, absence = watched.seen()
        if moment is None:
            return ": ".join(absence or (TWIN,))
        fleet = moment.fleet
        if context not in self._known or self._known[context][0] is not fleet:
            try:
                self._known[context] = fleet, await watched.session.compute(lambda each: self._question(fleet, each))
            except PoolwatchError as error:
                self._known[context] = fleet, str(error)
        return self._known[context][1]


class AcrossPage(TextPage):
    """Its lines are of all clusters, as is the header above it. `context` is set if they point to just one."""

    def __init__(self, navigator: FleetNavigator) -> None:
        super().__init__(navigator)
        self.clusters, self._screen = navigator.clusters, navigator
        self.context: str | None = None

    def point_to(self, contexts: Sequence[str]) -> None:
        self.context = contexts[0] if len(contexts) == 1 else None
        self.navigator.update_chrome()

    def hints(self) -> Sequence[Hint]:
        return [*hints(("open", "go to that cluster")), *self.HINTS] if self.context else self.HINTS

    async def action_choose(self) -> None:
        await self._screen.show_view(0)


class FitAnywhere(AcrossPage):
    def __init__(self, navigator: FleetNavigator, job: str) -> None:
        super().__init__(navigator)
        self.prose.brief = True
        self._poll = _Poll(self.clusters, TypedJob(job, self.moment.namespace).answer)

    def update(self) -> None:
        self.answers.ask(self._lines)

    async def _lines(self) -> list[Cell]:
        found = (await self._poll.answers()).items()
        replies = [Reply(name, None, [], each) if isinstance(each, str) else Reply(name, *each) for name, each in found]
        self.point_to([reply.context for reply in replies if reply.fits])
        return [*where_it_starts(replies)]


class HolderAnywhere(AcrossPage):
    def __init__(self, navigator: FleetNavigator, uuid: str) -> None:
        super().__init__(navigator)
        self._uuid, self._poll = uuid, _Poll(self.clusters, lambda fleet, _: sighting(fleet, uuid))

    def update(self) -> None:
        self.answers.ask(self._lines)

    async def _lines(self) -> list[Cell]:
        found = await self._poll.answers()
        self.point_to([name for name, each in found.items() if not isinstance(each, str) and each.cards])
        return [*who_holds(self._uuid, found)]


class WaitingHere(WaitingPage):
    """Why it waits in its own cluster, and at the foot, whether the same pods would fit in the others."""

    def __init__(self, navigator: FleetNavigator, subject: str, home: str) -> None:
        super().__init__(navigator, subject)
        self._clusters, self._home, self._waiting = navigator.clusters, home, subject
        self._job: Job | None = None
        self._poll = _Poll(self._clusters, self._judged, home)
        self.foot = Inspector()
        self._elsewhere: Latest[Sequence[Cell]] = Latest(self, self._show_foot)

    def compose(self) -> ComposeResult:
        yield from (self.prose, self.foot)

    def update(self) -> None:
        super().update()
        self._elsewhere.ask(self._foot_lines)

    def _judged(self, fleet: Fleet, analyst: Analyst) -> JobVerdict:
        assert self._job is not None
        return verdict_in(fleet, analyst, self._job)

    async def _foot_lines(self) -> list[Cell]:
        fleet = self.moment.fleet
        if fleet.origin.replay:
            return []  # The other clusters are at another time.
        job = await self.navigator.session.compute(lambda _: whole_job(fleet, find_subject(fleet, None, self._waiting)))
        if job != self._job:
            self._job, self._poll = job, _Poll(self._clusters, self._judged, self._home)
        verdicts = await self._poll.answers() if job else {}
        return [toned("THE SAME PODS IN ANOTHER CLUSTER", "heading"), *same_job_lines(verdicts)] if verdicts else []

    def _show_foot(self, lines: Sequence[Cell] | PoolwatchError) -> None:
        shown = () if isinstance(lines, PoolwatchError) else lines
        self.foot.show(shown, min(_MOST_FOOT_LINES, len(shown) + 1))
