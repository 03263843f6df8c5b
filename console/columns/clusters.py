"""The tables that span clusters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from poolwatch.console.columns.cells import count_cell
from poolwatch.console.columns.pools import PROBLEMS, pool_columns
from poolwatch.console.together import ModelTotal, PoolIn, ProblemIn, Seen
from poolwatch.core.words import number
from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import toned

_Inner = TypeVar("_Inner")
_CLUSTER: Column[Any] = Column("CLUSTER", lambda row: toned(row.context, "accent"), least=12, name=True)


def _across(example: Column[_Inner], own: Callable[[str], Column[_Inner]]) -> Column[Any]:
    """A column for rows of a context and a value, from each context's own column for that value."""
    return replace(
        example,
        cell=lambda row: own(row[0]).cell(row[1]),  # type: ignore[index]
        order=lambda row: own(row[0]).sort_key(row[1]),  # type: ignore[index]
        stretched=example.stretched and (lambda row, width: own(row[0]).drawn(row[1], width)),  # type: ignore[index]
    )


def pools_across(clusters: Sequence[Seen]) -> list[Column[PoolIn]]:
    own = {each.context: pool_columns(each.moment) for each in clusters if each.moment}

    def at(index: int, columns: Mapping[str, Sequence[Column[Any]]] = own) -> Callable[[str], Column[Any]]:
        return lambda context: columns[context][index]

    return [_CLUSTER, *(_across(column, at(n)) for n, column in enumerate(next(iter(own.values()), [])))]


def problems_across() -> list[Column[ProblemIn]]:
    gpus, *rest = (_across(column, lambda _, column=column: column) for column in PROBLEMS)  # type: ignore[misc]
    return [gpus, _CLUSTER, *rest]


MODELS: list[Column[ModelTotal]] = [
    Column("WHOLE GPUS BY MODEL", lambda row: toned(row.model, "bold")),
    Column("TOTAL", lambda row: number(row.total), True, lambda row: -row.total),
    Column("HELD", lambda row: number(row.held), True, lambda row: -row.held),
    Column("FREE", lambda row: count_cell(row.free, "good bold"), True, lambda row: -row.free),
    Column("UNAVAIL", lambda row: count_cell(row.unavailable, "warn"), True, lambda row: -row.unavailable),
]
