"""Several clusters in one export."""

import json
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent

from poolwatch.console.clusters import Reading
from poolwatch.console.columns.cells import count_cell
from poolwatch.console.columns.pools import problem_line
from poolwatch.console.exports import report
from poolwatch.console.exports.formats import render
from poolwatch.console.moment import Moment
from poolwatch.core.diagnosis.problems import Problem
from poolwatch.core.model.fleet import Pool
from poolwatch.core.words import number, some
from poolwatch.widgets.columns import Column, tabulate
from poolwatch.widgets.text import Cell, toned

_Pools = tuple[str, list[Pool]]


def _free(pools: list[Pool]) -> int | None:
    return None if any(pool.free is None for pool in pools) else sum(pool.free or 0 for pool in pools)


_SUMS: list[Column[_Pools]] = [
    Column("TOTAL", lambda row: number(sum(pool.total for pool in row[1])), True),
    Column("HELD", lambda row: number(sum(pool.held for pool in row[1])) + "+" * (_free(row[1]) is None), True),
    Column("FREE", lambda row: count_cell(_free(row[1]), "good bold"), True),
    Column("UNAVAIL", lambda row: count_cell(sum(pool.unavailable for pool in row[1]), "warn"), True),
]
_POOLS: list[Column[_Pools]] = [
    Column("CLUSTER", lambda row: row[0]),
    Column("POOL", lambda row: row[1][0].name),
    Column("UNIT", lambda row: row[1][0].unit),
    *_SUMS,
    Column("LARGEST", lambda row: number(row[1][0].largest_free), True),
]
_MODELS: list[Column[_Pools]] = [Column("WHOLE GPUS BY MODEL", lambda row: row[0]), *_SUMS]
_PROBLEMS: list[Column[tuple[str, Problem]]] = [
    Column("GPUS", lambda row: number(row[1].gpus) if row[1].gpus else "-", True),
    Column("CLUSTER", lambda row: row[0]),
    Column("NEEDS ATTENTION", lambda row: problem_line(row[1])),
]


def clusters_json(readings: Sequence[Reading], moments: Mapping[str, Moment], view: str | None) -> str:
    """Each snapshot is as it would be written alone, so that the file opens again."""

    def entry(reading: Reading) -> str:
        moment = moments.get(reading.context)
        snapshot = render(moment, "json", view).rstrip() if moment else "null"
        fields = (
            f'"context": {json.dumps(reading.context)},\n"snapshot": {snapshot},\n"error": {json.dumps(reading.error)}'
        )
        return indent(f"{{\n{indent(fields, '  ')}\n}}", "    ")

    return '{\n  "clusters": [\n' + ",\n".join(map(entry, readings)) + "\n  ]\n}\n"


def clusters_lines(readings: Sequence[Reading], moments: Mapping[str, Moment], view: str | None) -> Iterator[Cell]:
    yield from (toned(f"! {each.context} is left out: {each.error}", "warn") for each in readings if each.error)
    if view not in (None, "overview"):
        for moment in moments.values():
            yield from (*report.lines(moment, view), "")
        return
    yield from (
        toned(f"! {name}: {each}", "warn") for name, moment in moments.items() for each in report.cautions(moment)
    )
    pools = [(context, [pool]) for context, moment in moments.items() for pool in moment.fleet.pools]
    models: dict[str, list[Pool]] = {}
    for pool in (each for _, (each,) in pools if each.unit == "gpu"):
        models.setdefault(pool.name.removesuffix("/dra"), []).append(pool)
    found = [(context, problem) for context, moment in moments.items() for problem in moment.problems]
    yield from tabulate(_POOLS, pools)
    yield ""
    yield from tabulate(_MODELS, sorted(models.items(), key=lambda row: row[0]))
    if missing := [each.context for each in readings if each.error]:
        yield toned(f"These totals leave out {some(missing)}.", "warn")
    yield ""
    if found:
        yield from tabulate(_PROBLEMS, sorted(found, key=lambda row: -row[1].gpus))
    else:
        yield "No problem was found."
