"""One table for the rows of several clusters, each of which has columns of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import Cell, toned

_Row = tuple[str, Any]


def side_by_side(columns: Mapping[str, Sequence[Column[Any]]]) -> list[Column[Any]]:
    """`columns` are by context, and a row is a context with one of its rows. The first column names the cluster."""
    widest_first = sorted(columns.values(), key=len, reverse=True)
    titles = dict.fromkeys(column.title for each in widest_first for column in each)
    cluster: Column[_Row] = Column("CLUSTER", lambda row: toned(row[0], "accent"), least=12, name=True)
    return [cluster, *(_joined(title, columns) for title in titles)]


def _joined(title: str, columns: Mapping[str, Sequence[Column[Any]]]) -> Column[_Row]:
    """It is blank for a cluster that has no such column."""
    own = {context: column for context, each in columns.items() for column in each if column.title == title}
    blank: Column[Any] = Column(title, lambda _: "")

    def cell(row: _Row) -> Cell:
        return own.get(row[0], blank).cell(row[1])

    def order(row: _Row) -> Any:
        return own.get(row[0], blank).sort_key(row[1])

    def stretched(row: _Row, width: int) -> Cell:
        return own.get(row[0], blank).drawn(row[1], width)

    like = next(iter(own.values()))
    return replace(like, cell=cell, order=order, stretched=stretched if like.stretched else None)
