"""How a list of values becomes aligned rows. Screens and exports share these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from poolwatch.widgets.text import Cell, Span, fit, plain, spans, width_of

Row = TypeVar("Row")
GAP = 2
_NARROWEST = 8
# The first rank of the columns that matter least.
_MINOR = 3


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Cell]
    right: bool = False
    # What to sort by, if not the text.
    order: Callable[[Row], Any] | None = None
    # Where room is short, columns are left out from the highest rank down. Rank 0 always stays.
    rank: int = 0
    # With a rank, it is also left out while its cells say no more than this.
    blank: tuple[str, ...] = ("", "-")
    # It may be cut down to this width before a column is left out. Other text is cut only as a last resort.
    least: int | None = None
    # Names lose what they share with the rest of the column, and other text is cut at its end.
    name: bool = False
    # An answer is not cut. It wraps in its column, or if that is narrow or left out, goes under its row.
    answer: bool = False
    # Draws the cell at whatever width is left over, in place of `cell`.
    stretched: Callable[[Row, int], Cell] | None = None
    # Text sorts upward, and figures from the largest down unless this is set.
    rising: bool = False

    def drawn(self, row: Row, width: int) -> Cell:
        return self.stretched(row, width) if self.stretched else self.cell(row)

    def sort_key(self, row: Row) -> Any:
        return self.order(row) if self.order else plain(self.cell(row))


def needed(columns: Sequence[Column[Row]], rows: Sequence[Row]) -> list[int]:
    return [max([len(column.title), *(width_of(spans(column.cell(row))) for row in rows)]) for column in columns]


def allot(columns: Sequence[Column[Row]], needs: Sequence[int], room: int, gap: int = GAP) -> list[int]:
    """The width of each column, which is 0 for one that is left out."""
    least = [min(need, column.least or need) for column, need in zip(columns, needs, strict=True)]
    # Names are cut to their least only for the sake of the columns that matter most.
    widths = [min(n, size * 3 // 2) if c.name else size for c, n, size in zip(columns, needs, least, strict=True)]

    def spare() -> int:
        return room + gap - sum(width + gap for width in widths if width)

    for index in sorted(range(len(columns)), key=lambda index: -columns[index].rank):
        if columns[index].rank < _MINOR:
            widths = [*map(min, widths, least)]
        if columns[index].rank and spare() < 0:
            widths[index] = 0
    for _ in range(-spare()):
        if (widest := max(widths)) <= _NARROWEST:
            break
        widths[widths.index(widest)] -= 1
    for stretched in (False, True):
        shown = [n for n, column in enumerate(columns) if widths[n] and (column.stretched is not None) == stretched]
        # What is left is shared evenly, and what one column does not need goes to the others.
        short = sorted((n for n in shown if widths[n] < needs[n]), key=lambda n: needs[n] - widths[n])
        for served, index in enumerate(short):
            widths[index] += max(0, min(needs[index] - widths[index], spare() // (len(short) - served)))
    return widths


def aligned(columns: Sequence[Column[Row]], widths: Sequence[int], cells: Sequence[Cell], gap: int = GAP) -> list[Span]:
    line: list[Span] = []
    for column, width, cell in zip(columns, widths, cells, strict=True):
        if width:
            line += [(" " * gap, "")] if line else []
            line += fit(spans(cell), width, column.right)
    return line


def tabulate(columns: Sequence[Column[Row]], rows: Sequence[Row]) -> Iterator[list[Span]]:
    """A heading and every row, with nothing cut."""
    widths = needed(columns, rows)
    yield aligned(columns, widths, [[(column.title, "heading")] for column in columns])
    for row in rows:
        yield aligned(columns, widths, [column.cell(row) for column in columns])
