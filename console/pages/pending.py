"""Waiting pods and jobs: why each waits, and the plan that would seat it."""

from collections.abc import Sequence

from textual.app import ComposeResult

from poolwatch.console.columns.pending import Row, pending_columns, pending_rows, row_key
from poolwatch.console.pages.base import WORKING, Inspector, Latest, Navigator, Page
from poolwatch.console.pages.plan import PlanPage
from poolwatch.console.wording.answers import in_brief
from poolwatch.console.wording.parts import commands_in
from poolwatch.core.diagnosis.queued import WaitingJob
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.kube.records import Key
from poolwatch.engine.requests.explain import Explain, Explained
from poolwatch.engine.requests.fleet import Seat
from poolwatch.widgets.columns import Column
from poolwatch.widgets.keys import bindings, hints, shown
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import Cell, plain


class Pending(Page):
    BINDINGS = bindings("moves")
    HINTS = hints(
        ("open", "explain"),
        ("moves", "moves"),
        ("copy", "copy remedy"),
        ("fit", "would it fit"),
        ("filter", "filter"),
        ("sort", "sort"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self.table: RowTable[Row] = RowTable(row_key, self._searched)
        self._columns: list[Column[Row]] = []
        # What a filter searches of each row, and the judgement that it tells of.
        self._texts: dict[Key, str] = {}
        self._texts_of: object = None
        self.inspector = Inspector()
        self._gist: Sequence[Cell] = ()
        self._about: Key | None = None
        self._asked: object = None
        self._gists: Latest[Explained] = Latest(self, self._show_gist)

    def compose(self) -> ComposeResult:
        yield from (self.table, self.inspector)

    def _searched(self, row: Row) -> str:
        if (key := row_key(row)) not in self._texts:
            ranks = [rank.pod.name for rank in row.gang.ranks if rank.pod] if isinstance(row, WaitingJob) else []
            cells = (plain(column.cell(row)) for column in self._columns if not column.right)
            self._texts[key] = " ".join((*cells, *ranks))
        return self._texts[key]

    def update(self) -> None:
        none = self.no_pods(f"No GPU pod is waiting. Press {shown('fit')} to ask whether a job would fit.")
        if self._texts_of is not self.moment.analysis or not self.moment.judged:
            self._texts_of, self._texts = self.moment.analysis, {}
        self._columns = pending_columns(self.moment)
        self.table.show(self._columns, pending_rows(self.moment), none)

    def let_go(self) -> None:
        super().let_go()
        self._columns, self._texts_of = [], None

    def inspect(self) -> None:
        row = self.table.selected
        about = row_key(row) if row else None
        if about != self._about:
            self._about, self._gist, self._asked = about, [WORKING] if row is not None else [], None
        self.inspector.show(self._gist, max(3, min(12, self.app.size.height // 3 - 2)))
        # Once for each judgement, with which it then agrees.
        if about and self._asked is not self.moment.problems:
            self._asked = self.moment.problems
            self._gists.ask(Explain("/".join(about), quick=True))

    def _show_gist(self, found: Explained | PoolwatchError) -> None:
        if isinstance(found, Explained) and found.answer and found.answer.title == "/".join(self._about or ()):
            self._gist = [*in_brief(found)]
            self.inspector.show(self._gist)

    async def action_choose(self) -> None:
        if row := self.table.selected:
            await self.navigator.follow("pending", "/".join(row_key(row)))

    async def action_moves(self) -> None:
        if row := self.table.selected:
            await self.navigator.open(PlanPage(self.navigator, Seat("/".join(row_key(row)))))

    def clipboard(self) -> str | None:
        return "\n".join(commands_in(self._gist)) or None

    def pool(self) -> str | None:
        verdict = self.moment.analysis.verdicts.get(self._about) if self._about else None
        return verdict.pool if verdict else None
