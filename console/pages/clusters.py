"""All clusters at once: their pools, the totals by GPU model, and their problems ranked together."""

from collections.abc import Sequence
from typing import Protocol

from textual.app import ComposeResult
from textual.widget import Widget

from poolwatch.console.columns.clusters import MODELS, pools_across, problems_across
from poolwatch.console.multicluster import (
    ModelTotal,
    PoolIn,
    ProblemIn,
    Seen,
    left_out,
    model_totals,
    pools_of,
    problems_of,
    saved_apart,
    seen_all,
)
from poolwatch.console.pages.base import Inspector, Navigator, Page
from poolwatch.console.pages.problem_subjects import node_of
from poolwatch.console.pages.problems import open_problem, problem_gist, remedies_of
from poolwatch.console.pages.row_labels import row_labels
from poolwatch.console.wording.subjects import pool_gist
from poolwatch.core.model.fleet import NodeState
from poolwatch.engine.cluster import State
from poolwatch.engine.watched import WatchedClusters
from poolwatch.widgets.canvas import Caption
from poolwatch.widgets.filters import Labels
from poolwatch.widgets.keys import bindings, hints, shown
from poolwatch.widgets.table import Banner, RowTable
from poolwatch.widgets.text import Cell, Span, toned

_CALM = ("loading", State.DUPLICATE)
# The maker's name tells no two models apart, and the line is short.
_MAKERS = ("NVIDIA-", "AMD-Instinct-", "Tesla-")


class ClustersNavigator(Navigator, Protocol):
    clusters: WatchedClusters

    def turn_to(self, context: str) -> None:
        """Makes that cluster the one that other keys and pages mean."""

    async def show_view(self, index: int) -> None: ...

    async def action_holder(self) -> None: ...


def _state_line(seen: Seen) -> Cell:
    word, detail = seen.absence or ("no GPUs", "No node publishes any")
    tone = "dim" if word in _CALM or not seen.absence else "warn" if seen.moment else "bad"
    hint = f"Press {shown('sign-in')}. " if word == "sign-in" else ""
    return [(seen.context, "accent"), "  ", (word.upper(), f"{tone} bold"), (f"  {hint}{detail}", tone)]


def _context_of(row: PoolIn | Banner) -> str:
    return str(row.key) if isinstance(row, Banner) else row.context


def _totals_line(totals: Sequence[ModelTotal]) -> Cell:
    line: list[Span] = [("FREE  ", "heading")]
    for each in totals:
        name = next((each.model.removeprefix(maker) for maker in _MAKERS if each.model.startswith(maker)), each.model)
        line += [(f"{each.free:,}/{each.total:,}", "good bold" if each.free else "dim"), (f" {name}, ", "")]
    return [*line[:-1], (line[-1][0].removesuffix(", "), "")]


class ClustersPage(Page):
    BINDINGS = bindings("toggle", "holder")
    HINTS = hints(
        ("open", "open"),
        ("fit", "where would it fit"),
        ("holder", "find a UUID"),
        ("toggle", "by model"),
        ("export", "export"),
    )

    def __init__(self, navigator: ClustersNavigator) -> None:
        super().__init__(navigator)
        self._screen = navigator
        self._seen: list[Seen] = []
        self.pools: RowTable[PoolIn] = RowTable(
            lambda row: (row.context, row.pool.name),
            lambda row: f"{row.context} {row.pool.name}",
            self._with_states,
            unmatched="No pool",
        )
        self.pools.marks_gone = False
        self.models: RowTable[ModelTotal] = RowTable(lambda row: row.model, unmatched="No model")
        self.models.display = False
        self.totals = Caption(4)
        self.problems: RowTable[ProblemIn] = RowTable(
            lambda row: (row.context, row.problem.key),
            lambda row: f"{row.context} {row.problem.text}",
            unmatched="No problem",
        )
        self.inspector = Inspector()

    def compose(self) -> ComposeResult:
        yield from (self.pools, self.models, self.totals, self.problems, self.inspector)

    def _with_states(self, rows: Sequence[PoolIn]) -> list[PoolIn | Banner]:
        """A cluster that is amiss has a row of its own, above the pools so that it is never out of sight."""
        first, last = list[Banner](), list[Banner]()
        for each in self._seen:
            if each.absence or not (each.moment and each.moment.fleet.pools):
                calm = not each.absence or each.absence.word == State.DUPLICATE
                (last if calm else first).append(Banner(each.context, _state_line(each), wraps=not calm))
        return [*first, *rows, *last]

    def on_resize(self) -> None:
        self.update()

    def update(self) -> None:
        self._seen = seen = seen_all(self._screen.clusters)
        totals, missing = model_totals(seen), left_out(seen)
        self.pools.gap = 1 if self.app.size.width < 100 else 2
        self._show_pools()
        self.models.show(MODELS, totals, "No whole GPU is known.")
        summed = [_totals_line(totals)] if totals and not self.models.display else []
        self.totals.show([*(toned(each, "warn") for each in (missing, saved_apart(seen)) if each), *summed])
        judged = any(each.moment and each.moment.judged for each in seen)
        calm = "Nothing needs attention" + (" in the clusters that can be read" if missing else "") + "."
        # A problem that can no longer be seen has not gone.
        self.problems.marks_gone = not missing
        self.problems.show(problems_across(seen), problems_of(seen, fold=not self.wanted), calm if judged else "")
        room = (self.size.height or self.app.size.height - 3) - 5
        for table in (self.pools, self.models):
            table.fit_height(max(3, room // 2, room - 12))

    def _show_pools(self) -> None:
        """The cursor stays with its cluster, as that goes from a row for its state to rows for its pools, and back."""
        before = self._pools_context()
        self.pools.show(pools_across(self._seen), pools_of(self._seen))
        if before != self._pools_context():
            own = (index for index, row in enumerate(self.pools.rows) if _context_of(row) == before)
            self.pools.move(next(own, self.pools.cursor) - self.pools.cursor)

    def _pools_context(self) -> str | None:
        return _context_of(self.pools.rows[self.pools.cursor]) if self.pools.rows else None

    def narrow(self, wanted: str) -> None:
        self.wanted = wanted
        self.update()
        super().narrow(wanted)

    @property
    def _focus(self) -> Widget | None:
        """It stays while a prompt has the keys."""
        return next((pane for pane in self.panes if pane.takes_keys), self.last_focus)

    def _problem(self) -> ProblemIn | None:
        return self.problems.selected if self._focus is self.problems else None

    def _pool(self) -> PoolIn | None:
        return self.pools.selected if self._focus is self.pools else None

    @property
    def context(self) -> str | None:
        """The cluster under the cursor."""
        if row := self._problem():
            return row.context
        return self._pools_context() if self._focus is self.pools else None

    def inspect(self) -> None:
        seen = next((each for each in self._seen if each.context == self.context), None)
        if seen:
            self._screen.turn_to(seen.context)
        if row := self._problem():
            self.inspector.show(problem_gist(row.problem))
        elif (pool := self._pool()) and seen and seen.moment:
            self.inspector.show([pool_gist(seen.moment, pool.pool)])
        else:
            self.inspector.show([_state_line(seen)] if seen else [""])

    def action_other_way(self) -> None:
        self.pools.display, self.models.display = self.models.display, self.pools.display
        self.screen.set_focus(self.panes[0], scroll_visible=False)
        self.update()

    async def action_holder(self) -> None:
        await self._screen.action_holder()

    async def action_choose(self) -> None:
        if row := self._problem():
            await open_problem(self.navigator, row.problem)
        elif model := self.models.takes_keys and self.models.selected:
            self.action_other_way()
            self.narrow(model.model)
        elif self.context:
            await self._screen.show_view(0)

    def labels_of(self, row: object) -> Labels:
        if not isinstance(row, PoolIn | ProblemIn):
            return None
        context, subject = row
        return row_labels(self._screen.clusters.by_context[context].session.moment.fleet, subject)

    def under_cursor(self) -> Sequence[object]:
        return [row.problem] if (row := self._problem()) and not row.problem.parts else []

    def clipboard(self) -> str | None:
        row = self._problem()
        return remedies_of(row.problem) if row else self.context

    def pool(self) -> str | None:
        return row.pool.name if (row := self._pool()) else None

    def node(self) -> NodeState | None:
        return node_of(row.problem, self.moment) if (row := self._problem()) else None
