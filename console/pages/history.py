"""The past: totals over time, a lane for each GPU, and the released placements."""

import time

from textual.app import ComposeResult

from poolwatch.console.columns.placements import released_columns
from poolwatch.console.flags.times import parse_time
from poolwatch.console.pages.base import Inspector, Latest, Navigator, Page
from poolwatch.console.wording.subjects import release_gist
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Placement
from poolwatch.core.model.window import Window, held_at
from poolwatch.core.words import duration
from poolwatch.widgets.canvas import Caption
from poolwatch.widgets.charts import Trend
from poolwatch.widgets.keys import bindings, hints
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import local_time, toned
from poolwatch.widgets.timeline import Timeline

_SPANS = (900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 90 * 86400)
_MOST_PLACEMENTS = 3000
_REREAD = 5.0


class HistoryPage(Page):
    """The filter takes names and UUIDs, and `@TIME` for those who held a GPU at that moment."""

    BINDINGS = bindings("more", "less")
    HINTS = hints(
        ("open", "replay it"),
        ("filter", "UUID, name, @1h"),
        ("more less", "zoom"),
        ("pane", "lanes"),
        ("jump", "go to time"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._span = 86400
        self._read_at = 0.0
        self._held_at: float | None = None
        self._words = self._bad_time = ""
        self._window: Window | None = None
        self._windows: Latest[Window] = Latest(self, self._show)
        self.heading, self.trend, self.lanes, self.inspector = Caption(5), Trend(), Timeline(), Inspector()
        self.table: RowTable[Placement] = RowTable(lambda placement: (placement.key, placement.placed_at))
        self.last_focus = self.table

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.trend, self.lanes, self.table, self.inspector)

    def on_mount(self) -> None:
        self.heading.show([toned("Reading the history…", "dim")])
        self._reveal(False)
        self.set_interval(_REREAD + 0.1, lambda: self.update() if self.display else None)

    def _reveal(self, shown: bool) -> None:
        self.trend.set_height(max(4, self.app.size.height // 6) if shown else 0)
        self.lanes.display = shown

    def update(self) -> None:
        if self._window:
            self.lanes.show(self._window, self.moment.fleet.at if self.moment.fleet.origin.replay else None)
        if time.monotonic() - self._read_at >= _REREAD:
            self._read()

    def _read(self) -> None:
        self._read_at = time.monotonic()
        session, words, span = self.navigator.session, self._words, self._span
        now = session.source.now()
        fleet = self.moment.fleet
        focus = self._held_at or (fleet.at if fleet.origin.replay else now)
        until = now if now - focus < span else focus + span / 2

        async def read() -> Window:
            extent = await session.archive.ask(lambda history, cluster: history.extent(cluster))
            # A young history fills the width, instead of standing at the end of one long gap.
            since = max(until - span, min(extent[0], until - _SPANS[0]) if extent else 0)
            return await session.archive.ask(
                lambda history, cluster: history.window(cluster, since, until, words, _MOST_PLACEMENTS)
            )

        self._windows.ask(read)

    def narrow(self, wanted: str) -> None:
        self.wanted, self._held_at, self._bad_time = wanted, None, ""
        self._words, _, moment = wanted.partition("@")
        try:
            self._held_at = parse_time(moment, self.navigator.session.source.now()) if moment else None
        except PoolwatchError as error:
            self._bad_time = str(error)
        self.lanes.narrow(self._words)
        self.lanes.aim(self._held_at)
        self.table.narrow("")
        self._read()

    def action_nudge(self, step: int) -> None:
        self._span = _SPANS[max(0, min(_SPANS.index(self._span) - step, len(_SPANS) - 1))]
        self.navigator.tell(f"Showing at most {duration(self._span)}")
        self._read()

    def _show(self, window: Window | PoolwatchError) -> None:
        self._reveal(isinstance(window, Window))
        if isinstance(window, PoolwatchError):
            self._window = None
            self.heading.show(["", toned(str(window), "dim")])
            self.table.show((), ())
            return
        self._window, at, namespace = window, self._held_at, self.moment.namespace
        listed = [p for p in window.placements if namespace in (None, p.namespace)]
        if self._bad_time:
            listed = []
        elif at is not None:
            listed = [p for p in listed if held_at(p, at)]
        elif not self._words.strip():
            listed = [p for p in listed if p.released_at is not None]
        listed.sort(key=lambda p: -(p.released_at or window.until))
        unwatched = at is not None and any(start <= at < end for start, end in window.gaps)
        notes = [f"Holders at {local_time(at)}" + ", when nothing was watching" * unwatched] if at else []
        notes += [f"Only the newest {_MOST_PLACEMENTS:,} placements are shown: filter, or zoom in."] * window.cut
        self.heading.show([toned(note, "warn") for note in notes])
        self.trend.show(window)
        self.table.show(released_columns(self.navigator.session.source.now()), listed, self._why_none())
        self.update()
        self.inspect()

    def _why_none(self) -> str:
        if self._bad_time or self._held_at is not None:
            return self._bad_time or "No holder is recorded at that moment."
        if self.wanted:
            return "Nothing in this span matches. - looks further back."
        return "No GPU was released in this span."

    def _selected(self) -> Placement | None:
        if self._bad_time:
            return None
        return self.lanes.selected if self.lanes.has_focus else self.table.selected

    def inspect(self) -> None:
        placement = self._selected()
        self.inspector.show(release_gist(placement) if placement else [""] * bool(self._window))

    async def action_choose(self) -> None:
        if (placement := self._selected()) and placement.placed_at:
            self.navigator.attempt(self.navigator.seek(placement.placed_at))

    def clipboard(self) -> str | None:
        placement = self._selected()
        return " ".join((placement.holder, placement.node, *placement.gpus)) if placement else None
