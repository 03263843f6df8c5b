"""A table of any length. The cursor stays with its row, wherever the others go."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple

from textual import events
from textual.message import Message

from poolwatch.widgets.canvas import backed, scroll_marks
from poolwatch.widgets.columns import GAP, Column, Row, aligned
from poolwatch.widgets.filters import read_filter
from poolwatch.widgets.keys import shown
from poolwatch.widgets.layout import Layout
from poolwatch.widgets.scrolling import Scrolling
from poolwatch.widgets.text import Cell, Span, fit, plain, spans, wrap

_SAMPLE = 60
# Beyond this many rows, the text that is searched is kept for as long as the row is the same value.
_MANY = 500


class Banner(NamedTuple):
    """A row that spans all columns: the head of a group, or what is left of a row that has gone."""

    key: Hashable
    line: Cell
    wraps: bool = False

    def lines(self, room: int) -> list[list[Span]]:
        return [*wrap(spans(self.line), room)] if self.wraps else [spans(self.line)]


class Moved(Message):
    """The cursor is on something else, or the focus is."""


class Chosen(Message):
    """What is under the cursor was clicked."""


class RowTable(Scrolling, Generic[Row]):
    def __init__(
        self,
        identity: Callable[[Row], Hashable],
        searched: Callable[[Row], str] | None = None,
        arrange: Callable[[Sequence[Row]], Sequence[Row | Banner]] | None = None,
        unmatched: str = "Nothing",
    ) -> None:
        super().__init__()
        self._unmatched = unmatched
        self.rows: Sequence[Row | Banner] = ()
        self.cursor = 0
        self.gap = GAP
        # Whether a row that goes while the cursor is on it leaves a mark.
        self.marks_gone = True
        self.sorted_by: str | None = None
        self._identity, self._searched, self._arrange = identity, searched, arrange
        self._columns: Sequence[Column[Row]] = ()
        self._all: Sequence[Row] = ()
        self._empty = ""
        self._layout: Layout[Row] = Layout()
        self._shown: list[Column[Row]] = []
        self._texts: dict[int, tuple[Row, str]] = {}
        # The index of the row on each line under the heading.
        self._row_at: list[int] = []
        self._snug: tuple[int, int] | None = None
        self._wrapped_lines = 0
        self._reversed = False
        self._steered = False
        self._gone: Banner | None = None

    @property
    def selected(self) -> Row | None:
        row = self.rows[self.cursor] if self.rows else None
        return None if isinstance(row, Banner) else row

    @property
    def banner(self) -> Hashable | None:
        """The key of the banner under the cursor."""
        row = self.rows[self.cursor] if self.rows else None
        return row.key if isinstance(row, Banner) and row is not self._gone else None

    def show(self, columns: Sequence[Column[Row]], rows: Sequence[Row], empty: str = "") -> None:
        self._columns, self._all, self._empty = columns, rows, empty
        self._update(keep_gone=self._steered and self.marks_gone)

    def narrow(self, wanted: str) -> None:
        self._layout = self._layout if wanted == self.wanted else Layout()
        self.wanted, self._steered = wanted, False
        self.rows = ()
        self._update(keep_gone=False)

    def let_go(self) -> None:
        if self.rows:
            row = self.rows[self.cursor]
            self.rows = [row if isinstance(row, Banner) else self._remnant(row)] * (self.cursor + 1)
        self._columns, self._shown, self._all, self._texts = (), [], (), {}

    def fit_height(self, most: int, spare: int = 0) -> None:
        """From now on it is as tall as its heading, its rows and `spare` blank lines, up to `most`."""
        self._snug = most, spare
        self.set_height(min(most, 1 + len(self.rows) + self._wrapped_lines + spare))

    def rearrange(self) -> None:
        self._update(keep_gone=False)

    def cycle_sort(self) -> str:
        """By each visible column in turn, and then in the natural order again."""
        titles: list[str | None] = [None, *(column.title for column in self._shown if column.title)]
        position = titles.index(self.sorted_by) if self.sorted_by in titles else 0
        self.sorted_by, self._reversed = titles[(position + 1) % len(titles)], False
        self.narrow(self.wanted)
        return self.sorted_by or "the usual order"

    def reverse_sort(self) -> None:
        self._reversed = not self._reversed
        self.narrow(self.wanted)

    def select(self, identity: Hashable) -> None:
        if (index := self._find(identity, self.rows)) is not None:
            self.move(index - self.cursor)

    def _key(self, row: Row | Banner) -> Hashable:
        return row.key if isinstance(row, Banner) else self._identity(row)

    def _find(self, identity: Hashable, rows: Sequence[Row | Banner]) -> int | None:
        # A row has seldom moved far, and so the search starts near the cursor.
        start = max(0, min(self.cursor, len(rows)) - _SAMPLE)
        for span in (range(start, len(rows)), range(start)):
            for index in span:
                if self._key(rows[index]) == identity:
                    return index
        return None

    def _matching(self) -> Sequence[Row]:
        if not (wanted := read_filter(self.wanted)).terms:
            self._texts = {}
            return self._all
        search = self._searched or (lambda row: " ".join(plain(column.cell(row)) for column in self._columns))
        known = self._texts if len(self._all) > _MANY else {}
        self._texts = {id(row): known.get(id(row)) or (row, search(row).lower()) for row in self._all}
        return wanted.sift(self._texts.values(), self.labels_of)

    def _update(self, keep_gone: bool) -> None:
        matching = self._matching()
        if column := next((column for column in self._columns if column.title == self.sorted_by), None):
            matching = sorted(matching, key=column.sort_key)
        matching = matching[::-1] if self._reversed else matching
        rows = self._arrange(matching) if self._arrange else matching
        before = self.rows[self.cursor] if self.rows and (self._steered or self.has_focus) else None
        index = None if before is None else self._find(self._key(before), rows)
        self._gone = None
        if index is None and before is not None:
            index = min(self.cursor, len(rows) - (not keep_gone))
            if keep_gone:
                self._gone = before if isinstance(before, Banner) else self._remnant(before)
                rows = [*rows[:index], self._gone, *rows[index:]]
        index = max(0, index or 0)
        self.first += index - self.cursor if self._steered else 0
        self.rows, self.cursor = rows, index
        self.redraw()

    def _remnant(self, row: Row) -> Banner:
        text = "  ".join(plain(column.cell(row)) for column in self._shown[:2])
        return Banner(self._identity(row), [("gone: ", "warn"), (text, "dim")])

    def move(self, lines: int) -> bool:
        index = max(0, min(self.cursor + lines, len(self.rows) - 1))
        moved, self._steered = index != self.cursor, True
        if moved and self._gone:
            self.rows = [row for row in self.rows if row is not self._gone]
            index, self._gone = index - (index > self.cursor), None
        self.cursor = index
        self.redraw()
        self.post_message(Moved())
        return moved

    def action_page(self, pages: int) -> None:
        self.move(pages * max(1, len(set(self._row_at)) - 1))

    def on_focus(self) -> None:
        self.post_message(Moved())

    def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(self._row_at):
            self.move(self._row_at[event.y - 1] - self.cursor)
            if event.chain > 1:
                self.post_message(Chosen())

    def draw(self, width: int, height: int) -> list[list[Span]]:
        self._row_at = []
        if self.rows and not self._columns:
            return []
        if not self.rows:
            text = (
                f"{self._unmatched} matches “{self.wanted}”. {shown('back')} clears the filter."
                if self._all
                else self._empty
            )
            return [[], *([(" ", ""), *line] for line in wrap(spans([(text, "dim")]), width - 2))][height < 3 :]
        room, total = max(1, height - 1), len(self.rows)
        self.first = max(0, min(max(self.first, self.cursor - room + 1), self.cursor))
        start = max(0, min(self.first, total - room))
        drawn = self._lines_of(self.rows[start : self.first + room], width - 2)
        in_view = self._in_view({start + offset: len(lines) for offset, lines in enumerate(drawn)}, room)
        if self._snug:
            self._wrapped_lines = max(self._wrapped_lines, sum(len(lines) - 1 for lines in drawn))
            self.fit_height(*self._snug)
        widths = self._layout.widths
        self._shown = [column for column, size in zip(self._columns, widths, strict=True) if size]
        titles = [[(self._title(column), "heading")] for column in self._columns]
        lines = []
        for index in in_view:
            here = index == self.cursor and self.has_focus
            for number, line in enumerate(drawn[index - start]):
                line = fit([("▸" if here and not number else " ", "accent"), *line], width - 1)
                lines.append(backed(line, "cursor") if here else line)
                self._row_at.append(index)
        # The marks go by rows, as though all were as tall as those in view.
        scale = len(lines) / len(in_view)
        if len(lines) < room and (more := total - in_view.stop):
            lines.append(fit([(f" ↓ {more:,} more", "dim")], width - 1))
        marks = scroll_marks(round(self.first * scale), len(lines), round(total * scale))
        heading = [(" ", ""), *aligned(self._columns, widths, titles, self.gap)]
        return [heading, *([*line, mark] for line, mark in zip(lines, marks, strict=True))]

    def _in_view(self, heights: dict[int, int], room: int) -> range:
        """Scrolls to show the cursor's row. Only whole rows are in view, and no room is left after the last."""

        def fits(first: int, last: int) -> bool:
            return sum(heights.get(index, room + 1) for index in range(first, last + 1)) <= room

        while self.first < self.cursor and not fits(self.first, self.cursor):
            self.first += 1
        while len(self.rows) - 1 in heights and fits(self.first - 1, len(self.rows) - 1):
            self.first -= 1
        last = self.cursor
        while fits(self.first, last + 1):
            last += 1
        return range(self.first, last + 1)

    def _lines_of(self, rows: Sequence[Row | Banner], room: int) -> list[list[list[Span]]]:
        titles = [self._title(column) for column in self._columns]
        if not self._layout.widths:
            sample = self.rows[:: 1 + len(self.rows) // _SAMPLE]
            self._layout.measure(self._columns, titles, [row for row in sample if not isinstance(row, Banner)])
        own = [row for row in rows if not isinstance(row, Banner)]
        laid = iter(self._layout.lines(self._columns, titles, own, room, self.gap))
        return [row.lines(room) if isinstance(row, Banner) else next(laid) for row in rows]

    def _title(self, column: Column[Row]) -> str:
        falling = (column.right and not column.rising) != self._reversed
        return column.title + ("▼" if falling else "▲") * (column.title == self.sorted_by)
