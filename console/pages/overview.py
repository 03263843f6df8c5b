"""The pools, and then what needs attention."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from textual.app import ComposeResult

from poolwatch.console.columns.pools import PROBLEMS, pool_columns, preview_columns
from poolwatch.console.pages.base import Latest, Navigator
from poolwatch.console.pages.problems import ProblemsPage
from poolwatch.console.wording.estimates import published_columns
from poolwatch.console.wording.subjects import pool_gist
from poolwatch.core.diagnosis.folding import folded
from poolwatch.core.diagnosis.problem import Problem
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Pool
from poolwatch.core.model.summary import PoolCount, PoolSummary
from poolwatch.core.wording.outcomes import no_pools
from poolwatch.widgets.keys import hints
from poolwatch.widgets.scrolling import Scrolling
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import Cell, toned

_MOST_PUBLISHED = 6


class _Gist(NamedTuple):
    pool: str
    # The replayed moment that it is of.
    past: float | None
    text: Cell


class Overview(ProblemsPage):
    HINTS = hints(
        ("open", "open"),
        ("split", "split"),
        ("fit", "would it fit"),
        ("profile", "profile"),
        ("export", "export"),
        ("replay", "replay"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self.pools: RowTable[Pool] = RowTable(lambda pool: pool.name, lambda pool: pool.name, unmatched="No pool")
        self.published: RowTable[PoolSummary] = RowTable(lambda pool: pool.name, unmatched="No pool")
        self.preview: RowTable[PoolCount] = RowTable(lambda pool: pool.name, unmatched="No pool")
        self.published.display = self.preview.display = False
        self._folded: tuple[Sequence[Problem], list[Problem]] = ((), [])
        # By pool: what its gist was asked for, and the last one.
        self._asked: dict[str, tuple[object, float | None]] = {}
        self._gists: dict[str, _Gist] = {}
        self._gisting: Latest[_Gist] = Latest(self, self._take_gist)

    def compose(self) -> ComposeResult:
        yield from (self.preview, self.pools, self.published, self.problems, self.inspector)

    def on_resize(self) -> None:
        self._share_height()

    def _share_height(self) -> None:
        self.pools.gap = 1 if self.app.size.width < 100 else 2
        room = (self.size.height or self.app.size.height - 3) - 3
        self.pools.set_height(max(3, min(len(self.moment.fleet.pools) + 2, max(room // 2, room - 9))))

    def update(self) -> None:
        moment = self.moment
        unreadable = "Node" in moment.fleet.origin.unreadable
        none = no_pools(moment.fleet) + (
            " For other resource names, see `gpu_resources` in the settings." if not unreadable else ""
        )
        self._share_height()
        self.pools.show(pool_columns(moment), moment.fleet.pools, self.empty(none))
        self._show_published()
        self._show_preview()
        calm = (
            "Nothing needs attention."
            if moment.judged
            else ""
            if moment.fleet.origin.loading
            else "Looking for problems…"
        )
        if self._folded[0] is not moment.problems:
            self._folded = moment.problems, folded(moment.problems)
        # A filter looks for one problem, which a fold would hide.
        self.problems.show(PROBLEMS, moment.problems if self.wanted else self._folded[1], calm)

    def _show_published(self) -> None:
        fleet = self.moment.fleet
        self.published.display = fleet.published is not None
        if fleet.published:
            self.published.set_height(min(len(fleet.published.pools), _MOST_PUBLISHED) + 1)
            self.published.show(published_columns(fleet), fleet.published.pools)

    def _show_preview(self) -> None:
        preview = self.navigator.session.preview
        self.preview.display = preview is not None
        if preview:
            self.preview.set_height(min(len(preview.pools) + 1, self.app.size.height - 9))
            self.preview.show(preview_columns(preview, self.navigator.session.now()), preview.pools)

    @property
    def panes(self) -> list[Scrolling]:
        """Nothing can be asked of a preview, and so it takes no keys."""
        return [pane for pane in super().panes if pane is not self.preview]

    def narrow(self, wanted: str) -> None:
        self.wanted = wanted
        self.update()
        super().narrow(wanted)

    def problem(self) -> Problem | None:
        return self.problems.selected if self.problems.takes_keys else None

    def inspect(self) -> None:
        if self.problem():
            super().inspect()
        else:
            pool = self.pools.selected
            self.inspector.show([self._gist_of(pool)] if pool else [])

    def _gist_of(self, pool: Pool) -> Cell:
        """It reads every node of the pool, so it is made off the loop, and under churn renewed with the scores."""
        moment = self.moment
        news = moment.analysis.scores if moment.judged else pool
        past = moment.fleet.at if moment.fleet.origin.replay else None

        def gist() -> _Gist:
            self._asked[pool.name] = news, past
            return _Gist(pool.name, past, pool_gist(moment, pool))

        asked, known = self._asked.get(pool.name), self._gists.get(pool.name)
        if asked is None or asked[0] is not news or asked[1] != past:
            self._gisting.wait_for(lambda: asyncio.to_thread(gist))
        return known.text if known and known.past == past else toned(pool.name, "bold")

    def _take_gist(self, found: _Gist | PoolwatchError) -> None:
        if not isinstance(found, PoolwatchError):
            self._gists[found.pool] = found
            self.inspect()

    async def action_choose(self) -> None:
        if self.problems.takes_keys:
            await super().action_choose()
        elif pool := self.pools.selected:
            await self.navigator.follow("pool", pool.name)

    def clipboard(self) -> str | None:
        return super().clipboard() or self.pool()

    def pool(self) -> str | None:
        if self.problem():
            return super().pool()
        return self.pools.selected.name if self.pools.selected else None
