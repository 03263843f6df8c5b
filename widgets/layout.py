"""The lines of the rows that a table has in view: names are shortened, and answers are wrapped."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Generic, NamedTuple

from poolwatch.widgets.columns import Column, Row, aligned, allot
from poolwatch.widgets.names import Names, without_domains
from poolwatch.widgets.text import Cell, Span, fit, plain, spans, width_of, wrap

_Lines = list[list[Span]]
# An answer longer than this would leave no room for other rows. The inspector and Enter have the rest.
_MOST_LINES = 4
_INDENT = 2
# An answer wraps in a column this wide. From a narrower one it moves under its row.
_ROOMY = 40


class _Laid(NamedTuple):
    cells: list[Cell]
    shown: list[Cell]
    lines: _Lines


class Layout(Generic[Row]):
    """Columns only ever grow, so that they do not shift as rows come and go."""

    def __init__(self) -> None:
        self.widths: list[int] = []
        self._needs: dict[str, int] = {}
        self._names: dict[str, Names] = defaultdict(Names)
        # The rows last drawn, by id. Most are the same in the next drawing, and laying out is slow.
        self._laid: dict[int, _Laid] = {}
        self._in_order: list[_Laid] = []
        self._shape: object = None

    def measure(self, columns: Sequence[Column[Row]], titles: Sequence[str], rows: Sequence[Row]) -> None:
        self._shape = None
        self._measure(columns, titles, [[column.cell(row) for column in columns] for row in rows])

    def _measure(self, columns: Sequence[Column[Row]], titles: Sequence[str], rows: Sequence[list[Cell]]) -> None:
        for index, (column, title) in enumerate(zip(columns, titles, strict=True)):
            cells: Sequence[Cell] = [cells[index] for cells in rows]
            if column.name:
                names, whole = self._names[column.title], [*map(plain, cells)]
                names.learn(whole)
                cells = [*map(names.brief, whole)]
            need = self._needs.setdefault(column.title, 0)
            if need or not column.rank or any(plain(cell) not in column.blank for cell in cells):
                sizes = (width_of(_as_shown(column, cell)) for cell in cells)
                self._needs[column.title] = max(len(title), need, *sizes)

    def lines(
        self, columns: Sequence[Column[Row]], titles: Sequence[str], rows: Sequence[Row], room: int, gap: int
    ) -> list[_Lines]:
        cells = [[column.cell(row) for column in columns] for row in rows]
        earlier = self._laid if self._shape == (titles, room, gap) else {}
        if earlier and cells == [laid.cells for laid in self._in_order] and not any(c.stretched for c in columns):
            return [laid.lines for laid in self._in_order]
        known = (id(row) in earlier and earlier[id(row)].cells == own for row, own in zip(rows, cells, strict=True))
        self._measure(columns, titles, [own for own, same in zip(cells, known, strict=True) if not same])
        widths = allot(columns, [self._needs[column.title] for column in columns], room, gap)
        earlier = earlier if widths == self.widths else {}
        self.widths, self._shape, self._laid = widths, (titles, room, gap), {}
        shown = [[*own] for own in cells]
        for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
            for own, cell in zip(shown, self._fitted(column, width, rows, [own[index] for own in cells]), strict=True):
                own[index] = cell
        for row, own, fitted in zip(rows, cells, shown, strict=True):
            same = id(row) in earlier and earlier[id(row)].shown == fitted
            lines = earlier[id(row)].lines if same else _row_lines(columns, widths, fitted, room, gap)
            self._laid[id(row)] = _Laid(own, fitted, lines)
        self._in_order = [self._laid[id(row)] for row in rows]
        return [laid.lines for laid in self._in_order]

    def _fitted(self, column: Column[Row], width: int, rows: Sequence[Row], cells: list[Cell]) -> Sequence[Cell]:
        if width and column.stretched:
            return [column.drawn(row, width) for row in rows]
        # What cannot be cut by choice, and still must be, is most often a name too.
        squeezed = column.least is None and not column.answer and width < self._needs[column.title]
        if width and (column.name or squeezed):
            return self._names[column.title].fitted([*map(spans, cells)], width)
        return cells


def _as_shown(column: Column[Row], cell: Cell) -> list[Span]:
    """A name keeps its domain where that tells it from another."""
    return spans(cell) if column.name else without_domains(spans(cell))


def _row_lines(columns: Sequence[Column[Row]], widths: list[int], cells: list[Cell], room: int, gap: int) -> _Lines:
    first, more = [*map(_as_shown, columns, cells)], _Lines()
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        if not column.answer or not width_of(answer := first[index]):
            continue
        if width >= min(width_of(answer), _ROOMY):
            indent = sum(before + gap for before in widths[:index] if before)
            first[index], *rest = _wrapped(answer, width)
        else:
            first[index] = []
            indent, rest = _INDENT, _wrapped([(text, tone or "dim") for text, tone in answer], room - _INDENT)
        more += ([(" " * indent, ""), *line] for line in rest)
    return [aligned(columns, widths, first, gap), *more]


def _wrapped(answer: list[Span], width: int) -> _Lines:
    lines = [*wrap(answer, width)]
    if lines[_MOST_LINES:]:
        lines[_MOST_LINES - 1 :] = [fit([*lines[_MOST_LINES - 1], (" …", "dim")], width)]
    return lines
