"""One table for the rows of several clusters, each of which has columns of its own."""

from collections.abc import Mapping, Sequence

from poolwatch.widgets.columns import Column, Row
from poolwatch.widgets.text import Cell


def side_by_side(columns: Mapping[str, Sequence[Column[Row]]]) -> list[Column[tuple[str, Row]]]:
    """`columns` are by context, and a row is a context with one of its rows."""
    own = {(context, column.title): column for context, each in columns.items() for column in each}
    widest_first = sorted(columns.values(), key=len, reverse=True)
    titles = {column.title: column.right for each in widest_first for column in each}

    def joined(title: str, right: bool) -> Column[tuple[str, Row]]:
        def cell(row: tuple[str, Row]) -> Cell:
            return column.cell(row[1]) if (column := own.get((row[0], title))) else ""

        return Column(title, cell, right)

    return [Column("CLUSTER", lambda row: row[0]), *(joined(*each) for each in titles.items())]
