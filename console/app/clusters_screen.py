"""The screen under `--contexts`. Its first page spans the clusters, and the others show the one under its cursor."""

import asyncio
from collections.abc import Iterable, Sequence

from textual import events

from poolwatch.console.app.exporting import export_clusters, usual_name
from poolwatch.console.app.main_screen import MainScreen
from poolwatch.console.app.notices import data_age
from poolwatch.console.app.page_screen import Question
from poolwatch.console.exports.clusters import cautions
from poolwatch.console.multicluster import Seen, as_one, seen_all, seen_now
from poolwatch.console.pages.across import AcrossPage, FitAnywhere, HolderAnywhere, WaitingHere
from poolwatch.console.pages.base import Page
from poolwatch.console.pages.clusters import ClustersPage
from poolwatch.engine.cluster import Cluster, State
from poolwatch.engine.live import LiveSession
from poolwatch.engine.watched import LONGEST_SILENCE, WatchedClusters
from poolwatch.widgets.keys import Hint, hints
from poolwatch.widgets.text import toned

# Ten busy clusters would otherwise redraw a page that spans them a hundred times a second.
_GATHER = 0.2
# If nothing but time has moved on.
_AGES_MOVE = 30.0
# On a page that spans the clusters, these mean no one cluster.
_OF_ALL = {
    *("answer", "back", "pane", "filter", "sort", "reverse", "copy"),
    *("fit", "export", "warnings", "help", "sign_in", "ring_on_problems"),
}


def _gist(seen: Seen) -> object:
    """All of a cluster that such a page shows, but for the ages in its problems."""
    if (moment := seen.moment) is None:
        return seen.absence
    counts = [(pool.name, pool.total, pool.held, pool.free, pool.largest_free) for pool in moment.fleet.pools]
    problems = [(problem.key, problem.gpus) for problem in moment.problems] if moment.judged else None
    return seen.absence, counts, moment.analysis.outlooks, moment.analysis.verdicts, problems


class ClustersScreen(MainScreen):
    AGE_STEP = LONGEST_SILENCE

    def __init__(self, clusters: WatchedClusters) -> None:
        self.clusters = clusters
        self.current = next(iter(clusters.by_context.values()))
        super().__init__(self.current.session)
        self.clusters_page = ClustersPage(self)
        self._redraw: asyncio.TimerHandle | None = None
        self._drawn: dict[str, object] = {}
        self.masthead.other_names = [*clusters.by_context]

    @property
    def spans_clusters(self) -> bool:
        return bool(self.stack) and isinstance(self.page, ClustersPage | AcrossPage)

    def sessions(self) -> Iterable[LiveSession]:
        return [each.session for each in self.clusters.distinct]

    def as_usual(self, event: events.Key) -> events.Key | None:
        # In a burst of keys, the message that the cursor has moved comes after the key that acts on its row.
        if context := self._pointed_at:
            self.turn_to(context)
        return super().as_usual(event)

    @property
    def _pointed_at(self) -> str | None:
        """The one cluster that a page which spans them points to."""
        return self.page.context if self.stack and isinstance(self.page, ClustersPage | AcrossPage) else None

    def run_site_command(self, name: str) -> None:
        if refusal := self._refusal():
            self.tell(refusal, "warn")
        else:
            super().run_site_command(name)

    async def begin(self) -> None:
        self.clusters.changed = self._changed
        await self.show_clusters()

    async def show_clusters(self) -> None:
        await self.bring_forward([self.clusters_page])

    def turn_to(self, context: str) -> None:
        self.current = self.clusters.by_context[context]
        if self.current.session is not self.session:
            self.use(self.current.session)

    def _changed(self, watched: Cluster) -> None:
        if watched is self.current and watched.session is not self.session:
            self.call_later(self._lost_or_found)
        elif watched is self.current and not self.spans_clusters:
            self.update()
        elif self.spans_clusters or isinstance(self.page, WaitingHere):
            self._redraw_within(_AGES_MOVE if self._drawn.get(watched.context) == _gist(seen_now(watched)) else _GATHER)

    def _redraw_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._redraw is None or self._redraw.when() > loop.time() + seconds:
            if self._redraw:
                self._redraw.cancel()
            self._redraw = loop.call_later(seconds, self.call_later, self._redraw_now)

    def _redraw_now(self) -> None:
        self._redraw = None
        self.update()

    async def _lost_or_found(self) -> None:
        """The pages of a session cannot outlive it."""
        if self.current.session is not self.session:
            if not self.spans_clusters:
                await self.show_clusters()
            self.turn_to(self.current.context)
            self.update()

    async def bring_forward(self, stack: list[Page]) -> None:
        if isinstance(stack[-1], ClustersPage | AcrossPage) and self.replay.at is not None:
            self.workers.cancel_group(self, "attempts")
            self.replay.stop()
        await super().bring_forward(stack)

    def update(self) -> None:
        if self.spans_clusters and self.replay.at is not None:
            self.call_later(self.show_view, 0)  # The past is of one cluster, and must not be summed with the present.
            return
        if self.stack and (self.spans_clusters or isinstance(self.page, WaitingHere)):
            self._drawn = {seen.context: _gist(seen) for seen in seen_all(self.clusters)}
        super().update()

    def update_header(self) -> None:
        if not self.spans_clusters:
            return super().update_header()
        self.masthead.show(as_one(seen_all(self.clusters)), self._age(), self.session.options.namespace, -1)
        return self.notices.show([])

    def _age(self) -> str:
        """Of the oldest data that counts."""
        live = [each.session for each in self.clusters.by_context.values() if not seen_now(each).absence]
        oldest = min(live, key=lambda session: session.contact_at() or 0, default=None)
        return data_age(oldest, self.AGE_STEP) if oldest else ""

    def way_back(self) -> Sequence[Hint]:
        return super().way_back() if self.stack[1:] or self.spans_clusters else hints(("back", "clusters"))

    def _refusal(self) -> str | None:
        """Why the cluster under the cursor has no views to show."""
        if not self.spans_clusters:
            return None
        if self._pointed_at is None:
            back = "" if self.page is self.clusters_page else "Go back, and "
            return f"{back}put the cursor on a cluster's row first".capitalize()
        self.turn_to(self._pointed_at)
        absence = None if self.current.has_views else self.current.absence
        return f"{self.current.context}: {absence.detail}" if absence else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        allowed = super().check_action(action, parameters)
        if allowed and action not in _OF_ALL and (refusal := self._refusal()):
            self.tell(refusal, "warn")
            return False
        return allowed

    async def show_view(self, index: int) -> None:
        if refusal := self._refusal():
            self.tell(refusal, "warn")
        else:
            await super().show_view(index)

    async def follow(self, kind: str, subject: str) -> None:
        if kind == "fit" and self.spans_clusters:
            await self.open(FitAnywhere(self, subject))
        elif kind == "pending":
            await self.open(WaitingHere(self, subject, self.current.context))
        else:
            await super().follow(kind, subject)

    async def action_back(self) -> None:
        if self.question or self.page.wanted or self.stack[1:] or self.spans_clusters:
            await super().action_back()
        else:
            await self.show_clusters()

    async def action_holder(self) -> None:
        async def show(uuid: str) -> None:
            if uuid:
                await self.open(HolderAnywhere(self, uuid))

        self.ask(Question("Who holds which GPU? Its UUID, or any part of it", show))

    def action_sign_in(self) -> None:
        """To the cluster under the cursor, unless only another one asks for it."""
        listed = (self.current, *self.clusters.distinct)
        asking = (each for each in listed if each.absence and each.absence.word == State.SIGN_IN)
        self.attempt(next(asking, self.current).sign_in())

    async def action_warnings(self) -> None:
        if not self.spans_clusters:
            return await super().action_warnings()
        lines = [[("! ", "warn bold"), (warning, "")] for warning in cautions(seen_all(self.clusters))]
        page = AcrossPage(self)
        page.prose.lines = [*lines] or [toned("There are no warnings.", "dim")]
        return await self.open(page)

    def action_export(self) -> None:
        if not self.spans_clusters:
            return super().action_export()
        return self.ask_to_export(
            "Export all clusters to a file ending in .txt or .json",
            usual_name(self.session.now(), ".txt"),
            lambda name: export_clusters(name, self.clusters, bool(self.session.options.ascii)),
        )
