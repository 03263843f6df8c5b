"""A table of any length. The cursor stays with its row, wherever the others go."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple

from textual import events
from textual.message import Message

from poolwatch.widgets.canvas import backed, scroll_marks
from poolwatch.widgets.columns import GAP, Column, Row, aligned, allot, needed
from poolwatch.widgets.filters import read_filter
from poolwatch.widgets.scrolling import Scrolling
from poolwatch.widgets.text import Cell, Span, fit, plain, spans, wrap

_SAMPLE = 60
# Beyond this many rows, the text that is searched is kept for as long as the row is the same value.
_MANY = 500


class Banner(NamedTuple):
    """A row that spans all columns: the head of a group, or what is left of a row that has gone."""

    key: Hashable
    line: Cell


class _Laid(NamedTuple):
    cells: list[Cell]
    widths: Sequence[int]
    line: list[Span]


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
        # A second line for each row.
        self.below: Callable[[Row], Cell] | None = None
        self.sorted_by: str | None = None
        self._identity, self._searched, self._arrange = identity, searched, arrange
        self._columns: Sequence[Column[Row]] = ()
        self._all: Sequence[Row] = ()
        self._empty = ""
        self._needs: dict[str, int] = {}
        self._shown: list[Column[Row]] = []
        self._texts: dict[int, tuple[Row, str]] = {}
        # The lines last drawn, by the row's id. Most are the same in the next drawing, and laying out is slow.
        self._laid: dict[int, _Laid] = {}
        self._layout: tuple[int, list[str]] | None = None
        self._reversed = False
        self._steered = False
        self._gone: Banner | None = None

    @property
    def selected(self) -> Row | None:
        row = self.rows[self.cursor] if self.rows else None
        return None if isinstance(row, Banner) else row

    def show(self, columns: Sequence[Column[Row]], rows: Sequence[Row], empty: str = "") -> None:
        self._columns, self._all, self._empty = columns, rows, empty
        self._update(keep_gone=self._steered)

    def narrow(self, wanted: str) -> None:
        self._needs = self._needs if wanted == self.wanted else {}
        self.wanted, self._steered = wanted, False
        self.rows = ()
        self._update(keep_gone=False)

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

    def on_focus(self) -> None:
        self.post_message(Moved())

    def on_click(self, event: events.Click) -> None:
        if event.y > 0:
            self.move(self.first + (event.y - 1) // self._row_height - self.cursor)
            if event.chain > 1:
                self.post_message(Chosen())

    def draw(self, width: int, height: int) -> list[list[Span]]:
        if not self.rows:
            text = f"{self._unmatched} matches “{self.wanted}”. Esc clears the filter." if self._all else self._empty
            return [[], *([(" ", ""), *line] for line in wrap(spans([(text, "dim")]), width - 2))][height < 3 :]
        room = max(1, (height - 1) // self._row_height)
        self.scroll_to_show(self.cursor, room, len(self.rows))
        visible = self.rows[self.first : self.first + room]
        widths = self._lay_out([row for row in visible if not isinstance(row, Banner)], width - 2)
        self._shown = [column for column, size in zip(self._columns, widths, strict=True) if size]
        titles = [[(self._title(column), "heading")] for column in self._columns]
        lines = [[(" ", ""), *aligned(self._columns, widths, titles, self.gap)]]
        for index, (row, mark) in enumerate(zip(visible, scroll_marks(self.first, room, len(self.rows)), strict=False)):
            here = self.first + index == self.cursor and self.has_focus
            for number, line in enumerate(self._row_lines(row)):
                line = fit([("▸" if here and not number else " ", "accent"), *line], width - 1)
                lines.append([*(backed(line, "cursor") if here else line), mark])
        return lines

    @property
    def _row_height(self) -> int:
        return 2 if self.below else 1

    def _row_lines(self, row: Row | Banner) -> list[list[Span]]:
        if isinstance(row, Banner):
            return [spans(row.line), []][: self._row_height]
        line = self._laid[id(row)].line
        return [line, [("  ", ""), *spans(self.below(row))]] if self.below else [line]

    def _lay_out(self, rows: Sequence[Row], room: int) -> list[int]:
        """Returns the widths of the columns."""
        layout = (self.gap, [column.title for column in self._columns])
        earlier = self._laid if self._needs and layout == self._layout else {}
        cells = {id(row): [column.cell(row) for column in self._columns] for row in rows}
        self._laid = {key: laid for key, laid in earlier.items() if laid.cells == cells.get(key)}
        widths, self._layout = self._widths([row for row in rows if id(row) not in self._laid], room), layout
        stretches = any(column.stretched for column in self._columns)
        for row in rows:
            if stretches or id(row) not in self._laid or self._laid[id(row)].widths != widths:
                drawn = [c.drawn(row, size) if size else "" for c, size in zip(self._columns, widths, strict=True)]
                self._laid[id(row)] = _Laid(cells[id(row)], widths, aligned(self._columns, widths, drawn, self.gap))
        return widths

    def _title(self, column: Column[Row]) -> str:
        falling = (column.right and not column.rising) != self._reversed
        return column.title + ("▼" if falling else "▲") * (column.title == self.sorted_by)

    def _widths(self, visible: Sequence[Row | Banner], room: int) -> list[int]:
        """Columns only ever grow, so that they do not shift as rows come and go."""
        sample = visible if self._needs else [*visible, *self.rows[:: 1 + len(self.rows) // _SAMPLE]]
        needs = needed(self._columns, [row for row in sample if not isinstance(row, Banner)])
        for column, need in zip(self._columns, needs, strict=True):
            self._needs[column.title] = max(need, len(self._title(column)), self._needs.get(column.title, 0))
        return allot(self._columns, [self._needs[column.title] for column in self._columns], room, self.gap)
