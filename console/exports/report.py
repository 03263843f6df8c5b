"""A view as a heading and titled tables. The text, Markdown, HTML and SVG exports lay these out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from poolwatch.console.columns.gangs import QUOTAS, gang_columns
from poolwatch.console.columns.nodes import CARDS, node_columns
from poolwatch.console.columns.pending import pending_columns, pending_rows
from poolwatch.console.columns.placements import placement_columns
from poolwatch.console.columns.pools import (
    PROBLEMS,
    pool_columns,
    slot_columns,
    split_legend,
)
from poolwatch.console.columns.profiles import profile_columns
from poolwatch.console.columns.queues import QUEUES
from poolwatch.console.wording.estimates import published_columns
from poolwatch.core.diagnosis.folding import folded
from poolwatch.core.wording.outcomes import no_pools
from poolwatch.core.words import SIMULATED, timestamp
from poolwatch.engine.moment import Moment
from poolwatch.widgets.columns import Column, tabulate
from poolwatch.widgets.text import Cell, Span, toned
from poolwatch.widgets.totals import badge, totals


class Table(NamedTuple):
    title: str
    columns: Sequence[Column[Any]]
    rows: Sequence[Any]
    # What to say in its place if it has no rows. With None, nothing is said.
    empty: str | None = None
    legend: str | None = None


def heading(moment: Moment) -> list[Span]:
    fleet = moment.fleet
    return [
        (f"poolwatch  {fleet.origin.name}  ", "bold"),
        *badge(fleet.origin),
        (f"  {timestamp(fleet.at)}  ", ""),
        *totals(fleet),
    ]


def _scope(moment: Moment) -> str:
    mistyped = moment.near_namespaces
    return f"Lists show namespace {moment.namespace} only" + f", where no GPU pod is known. {mistyped}" * bool(mistyped)


def cautions(moment: Moment) -> list[str]:
    origin = moment.fleet.origin
    return [
        *[SIMULATED] * origin.simulated,
        *([f"STALE: {origin.outage}"] if origin.outage else []),
        *(
            ["PARTIAL: not every pod or node could be read, so free GPUs are unknown"]
            if not moment.fleet.complete
            else []
        ),
        *([_scope(moment)] if moment.namespace else []),
        *moment.warnings,
    ]


def tables(moment: Moment, view: str | None) -> list[Table]:
    fleet = moment.fleet
    quotas = Table("Quotas", QUOTAS, moment.quotas(), "There is no GPU quota." if view == "quotas" else None)
    match view:
        case "gpus":
            return [Table("GPUs", CARDS, moment.cards(), "There are no GPUs.")]
        case "nodes":
            return [Table("Nodes", node_columns(fleet.complete), fleet.gpu_nodes(), "No node has a GPU.")]
        case "placements":
            return [
                Table(
                    "Placements",
                    placement_columns(fleet.at, survey=moment.survey),
                    moment.placements(),
                    "No GPU is held.",
                )
            ]
        case "pending":
            return [Table("Pending", pending_columns(moment), pending_rows(moment), "No GPU pod is waiting.")]
        case "readiness":
            return [Table("Gangs", gang_columns(fleet.at), moment.gangs(), "There are no gangs."), quotas]
        case "quotas":
            return [quotas]
        case "queues":
            return [Table("Queues", QUEUES, moment.queues(), "No queue or GPU quota is known.")]
        case "profiles":
            return [Table("Profiles", profile_columns(moment), [*fleet.nodes.values()], "There are no nodes.")]
    name, *others = pool_columns(moment)
    pools, split = ([name, *(column for column in others if (column.rank < 5) is own)] for own in (True, False))
    scored = [pool for pool in fleet.pools if pool.name in moment.analysis.scores]
    return [
        Table("Pools", pools, fleet.pools, no_pools(fleet)),
        Table("Published pools", published_columns(fleet), fleet.published.pools if fleet.published else ()),
        Table("Fragmentation", [*split, *slot_columns(moment)], scored, legend=split_legend(fleet.rules.sizes[-1])),
        Table("Problems", PROBLEMS, folded(moment.problems), "Nothing needs attention."),
    ]


def lines(moment: Moment, view: str | None) -> Iterator[Cell]:
    yield heading(moment)
    yield from (toned(f"! {caution}", "warn") for caution in cautions(moment))
    for table in tables(moment, view):
        if table.rows:
            yield ""
            yield from tabulate(table.columns, table.rows)
            yield from [toned(table.legend, "dim")] if table.legend else []
        elif table.empty:
            yield from ("", table.empty)
