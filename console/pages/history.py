"""The past: totals over time, a lane for each GPU, the faults, and the released placements."""

import asyncio
import time

from textual.app import ComposeResult

from poolwatch.console.columns.endings import ending_columns
from poolwatch.console.columns.faults import screen_fault_columns
from poolwatch.console.columns.placements import released_columns
from poolwatch.console.flags.times import parse_time
from poolwatch.console.pages.base import Inspector, Latest, Navigator, Page
from poolwatch.console.pages.past_filter import NO_LABELS, filtered_past
from poolwatch.console.pages.post_mortem import PostMortemPage
from poolwatch.console.wording.subjects import release_gist
from poolwatch.core.accounting.past import Past
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.failed_runs import has_failed
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Placement
from poolwatch.core.model.window import held_at
from poolwatch.core.words import duration, some
from poolwatch.engine.requests.past import ReadSpan
from poolwatch.widgets.canvas import Caption
from poolwatch.widgets.charts import Trend
from poolwatch.widgets.filters import read_filter
from poolwatch.widgets.keys import bindings, hints, shown
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import Cell, local_time, spans, toned
from poolwatch.widgets.timeline import Timeline

_SPANS = (900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 90 * 86400)
_LAYOUTS = ("everything", "lanes", "faults")
# A shorter screen leaves the lanes to their own layout.
_TALL = 34
_MOST_PLACEMENTS = 3000
_REREAD = 5.0


class HistoryPage(Page):
    """The filter takes names and UUIDs, and `@TIME` for those who held a GPU at that moment."""

    READS_HISTORY = True
    BINDINGS = bindings("more", "less", "toggle", "post-mortem")
    HINTS = hints(
        ("open", "replay"),
        ("filter", "filter"),
        ("toggle", "lanes, faults"),
        ("post-mortem", "post-mortem"),
        ("report", "report"),
        ("more less", "zoom"),
        ("jump", "go to time"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._span = 86400
        self._read_at = 0.0
        self._held_at: float | None = None
        self._words = self._bad_time = ""
        self._past: Past | None = None
        self._first_read = asyncio.Event()
        self._windows: Latest[Past] = Latest(self, self._show)
        self.heading, self.trend, self.lanes, self.inspector = Caption(5), Trend(), Timeline(), Inspector()
        self.table: RowTable[Placement] = RowTable(lambda placement: placement.interval)
        self.faults: RowTable[FaultSpan] = RowTable(lambda fault: (fault.node, fault.gpu, fault.text, fault.started_at))
        self._layout_name = _LAYOUTS[0]
        self.last_focus = self.table

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.trend, self.lanes, self.faults, self.table, self.inspector)

    def on_mount(self) -> None:
        self.heading.show([toned("Reading the history…", "dim")])
        self._reveal(False)
        self.set_interval(_REREAD + 0.1, lambda: self.update() if self.display else None)

    def _reveal(self, shown: bool) -> None:
        layout, height = self._layout_name, self.app.size.height
        self.trend.set_height(max(4, height // 6) if shown and layout != "faults" else 0)
        self.lanes.display = shown and (layout == "lanes" or (layout == "everything" and height >= _TALL))
        self.table.display = layout == "everything"
        self.faults.display = layout == "faults" or (layout == "everything" and bool(self.faults.rows))
        self.faults.fit_height(height if layout == "faults" else max(4, height // 8))

    def let_go(self) -> None:
        """It has no fleet, and would be blank until the history is read again."""

    def update(self) -> None:
        if self._past:
            self.lanes.show(self._past, self.moment.fleet.at if self.moment.fleet.origin.replay else None)
        if time.monotonic() - self._read_at >= _REREAD:
            self._read()

    def _read(self) -> None:
        self._read_at = time.monotonic()
        session, words, span = self.navigator.session, self._words, self._span
        now = session.now()
        fleet = self.moment.fleet
        focus = self._held_at or (fleet.at if fleet.origin.replay else now)
        until = now if now - focus < span else focus + span / 2

        # A young history fills the width, instead of standing at the end of one long gap.
        request = ReadSpan(until, span, _SPANS[0], tuple(read_filter(words).searches), _MOST_PLACEMENTS)

        async def read() -> Past:
            return await asyncio.to_thread(filtered_past, await session.ask(request), words, session.live)

        self._windows.wait_for(read)

    def narrow(self, wanted: str) -> None:
        self.wanted, self._held_at, self._bad_time = wanted, None, ""
        self._words, _, moment = wanted.partition("@")
        try:
            self._held_at = parse_time(moment, self.navigator.session.now()) if moment else None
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

    def action_other_way(self) -> None:
        self._layout_name = _LAYOUTS[(_LAYOUTS.index(self._layout_name) + 1) % len(_LAYOUTS)]
        self._reveal(self._past is not None)
        chief = {"everything": self.table, "lanes": self.lanes, "faults": self.faults}[self._layout_name]
        self.screen.set_focus(chief, scroll_visible=False)
        self.inspect()

    def action_post_mortem(self) -> None:
        self.navigator.attempt(self._open_post_mortem())

    async def _open_post_mortem(self) -> None:
        await self._first_read.wait()
        if not self.display:
            return
        fault = self._fault()
        chosen = fault.holders if fault else filter(None, [self._selected()])
        order = self._past.failure_order if self._past else {}
        if placement := next((p for p in chosen if has_failed(p) or p.interval in order), None):
            await self.navigator.open(PostMortemPage(self.navigator, placement))
        elif self._past and (placement := _last_failed_run(self._past, self.moment.namespace)):
            await self.navigator.open(PostMortemPage(self.navigator, placement))
            self.navigator.tell("Nothing under the cursor failed, so this is the latest job that did, gangs first.")
        else:
            self.navigator.tell(f"No failure is recorded in this span. {shown('less')} looks further back.", "warn")

    def _show(self, found: Past | PoolwatchError) -> None:
        self._first_read.set()
        if isinstance(found, PoolwatchError):
            self._past = None
            self.heading.show(["", toned(str(found), "dim")])
            self.table.show((), ())
            self.faults.show((), ())
            self._reveal(False)
            return
        self._past, window, at, namespace = found, found.window, self._held_at, self.moment.namespace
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
        notes += [NO_LABELS] * read_filter(self._words).reads_labels
        notes += [self._bad_time] * bool(self._bad_time)
        self.heading.show([toned(note, "warn") for note in notes])
        self.trend.show(window)
        columns = released_columns(self.navigator.session.now())
        self.table.show([*columns, *ending_columns(found.failure_order)], listed, self._why_none())
        faults = [f for f in found.matching[::-1] if at is None or f.started_at <= at <= (f.ended_at or at)]
        self.faults.show(screen_fault_columns(window.until), faults, "No fault is recorded in this span.")
        self._reveal(True)
        self.update()
        self.inspect()

    def _why_none(self) -> str:
        if self._bad_time or self._held_at is not None:
            return "" if self._bad_time else "No holder is recorded at that moment."
        if self.wanted:
            return f"Nothing in this span matches. {shown('less')} looks further back."
        return "No GPU was released in this span."

    def _selected(self) -> Placement | None:
        if self._bad_time:
            return None
        return self.lanes.selected if self.lanes.takes_keys else None if self.faults.takes_keys else self.table.selected

    def _fault(self) -> FaultSpan | None:
        return self.faults.selected if self.faults.takes_keys else None

    def inspect(self) -> None:
        if fault := self._fault():
            self.inspector.show([_fault_gist(fault)])
        elif (placement := self._selected()) and self._past:
            *before, last = release_gist(placement)
            self.inspector.show([*before, [*spans(last), *_use(placement, self._past)]])
        else:
            self.inspector.show([""] if self._past else [])

    async def action_choose(self) -> None:
        if fault := self._fault():
            self.navigator.attempt(self.navigator.seek(fault.started_at))
        elif (placement := self._selected()) and placement.placed_at:
            self.navigator.attempt(self.navigator.seek(placement.placed_at))

    def clipboard(self) -> str | None:
        if fault := self._fault():
            return " ".join(filter(None, (fault.node, fault.gpu, fault.text)))
        placement = self._selected()
        return " ".join((placement.holder, placement.node, *placement.gpus)) if placement else None


def _last_failed_run(found: Past, namespace: str | None) -> Placement | None:
    """A rank of it. A run of several ranks comes before any lone pod."""
    listed = (p for p in found.window.placements if namespace in (None, p.namespace))
    failed = [(p, word) for p in listed if (word := found.failure_order.get(p.interval))]
    return max(failed, key=lambda each: (each[1] == "followed", each[0].released_at or 0))[0] if failed else None


def _fault_gist(fault: FaultSpan) -> Cell:
    holders = some([placement.holder for placement in fault.holders]) or "nobody"
    return [(" ".join(filter(None, (fault.node, fault.gpu))), "bold"), f": {fault.text}. Held then by {holders}"]


def _use(placement: Placement, found: Past) -> list[str]:
    start, queued, idle = placement.placed_at, placement.queued_at, found.idle_share(placement)
    waited = [f", waited {duration(start - queued)}"] if start and queued else []
    return [*waited, *([] if idle is None else [f", idle {idle:.0%}"])]
