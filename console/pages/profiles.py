"""What each machine was measured to be, and measuring it again."""

from textual.app import ComposeResult

from poolwatch.console.columns.profiles import profile_columns, profile_of
from poolwatch.console.pages.base import Inspector, Navigator, Page, TextPage
from poolwatch.console.wording.profiles import about_profile, change_of, why_no_profile
from poolwatch.core.model.fleet import NodeState
from poolwatch.widgets.columns import Column
from poolwatch.widgets.keys import hints
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import Cell, toned


class Profiles(Page):
    HINTS = hints(
        ("open", "details"),
        ("profile", "test or profile"),
        ("profile-pool", "its pool"),
        ("filter", "filter"),
        ("sort", "sort"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self.table: RowTable[NodeState] = RowTable(lambda state: state.name)
        self.inspector = Inspector(3)
        self._judged: object = None
        self._columns: list[Column[NodeState]] = []

    def compose(self) -> ComposeResult:
        yield from (self.table, self.inspector)

    def update(self) -> None:
        if self._judged is not self.moment.problems or not self.moment.judged:
            self._judged, self._columns = self.moment.problems, profile_columns(self.moment)
        gravity = self._columns[-1].order
        assert gravity is not None
        self.table.show(
            self._columns,
            sorted(self.moment.fleet.nodes.values(), key=gravity),
            self.empty("There is no GPU node to profile."),
        )

    def let_go(self) -> None:
        super().let_go()
        self._columns, self._judged = [], None

    def inspect(self) -> None:
        if (state := self.table.selected) is None:
            self.inspector.show([])
            return
        found = [finding.text for finding in self.moment.findings if finding.backend == state.name]
        found = [*dict.fromkeys((*self.moment.fitness(state).reasons, *self.moment.doubts(state.name), *found))]
        calm = "nothing stands out" if profile_of(state) else why_no_profile(state)
        change = change_of(state, self.moment.fleet.at)
        first: Cell = [(state.name, "bold"), ": ", ("; ".join(found), "warn") if found else calm]
        self.inspector.show([first, toned(change or "", "dim")])

    async def action_choose(self) -> None:
        if state := self.table.selected:
            await self.navigator.follow("profile", state.name)

    def clipboard(self) -> str | None:
        return self.table.selected.name if self.table.selected else None

    def node(self) -> NodeState | None:
        return self.table.selected

    def pool(self) -> str | None:
        return state.first_pool if (state := self.node()) else None


class ProfilePage(TextPage):
    HINTS = hints(("profile", "profile it"), ("copy", "copy"))

    def __init__(self, navigator: Navigator, node: str) -> None:
        super().__init__(navigator)
        self._node = node

    def update(self) -> None:
        found = [finding for finding in self.moment.findings if finding.backend == self._node]
        state = self.node()
        self.write(
            [*about_profile(state, found, self.moment.fitness(state), self.moment.fleet.at)]
            if state
            else [f"{self._node} is not here now."]
        )

    def node(self) -> NodeState | None:
        return self.moment.fleet.nodes.get(self._node)

    def pool(self) -> str | None:
        return state.first_pool if (state := self.node()) else None
