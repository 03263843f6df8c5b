"""A recorder's summary of the pools, and what it says of a job. Each figure is marked as approximate."""

from poolwatch.console.wording.parts import Lines, fact
from poolwatch.core.diagnosis.estimate import OUT_OF_DATE, Estimate
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.summary import PoolSummary
from poolwatch.core.words import counted, duration, some
from poolwatch.widgets.columns import Column, tabulate
from poolwatch.widgets.text import toned

_CAUTION = "approximate: the recorder's totals count GPUs, and not CPU, memory, racks, other rules or queues"


def published_columns(fleet: Fleet) -> list[Column[PoolSummary]]:
    age = max(0, fleet.at - fleet.published.at) if fleet.published else 0
    old = age > OUT_OF_DATE
    free = "dim" if old else "good bold"
    return [
        Column(f"{'OUT OF DATE' if old else 'APPROXIMATE'}, {duration(age)} OLD", lambda p: toned(p.name, "bold")),
        Column("UNIT", lambda p: toned(p.unit, "dim"), rank=1),
        Column("HELD", lambda p: [f"~{p.held:,}", (f"/{p.total:,}", "dim")], True, lambda p: -p.held),
        Column("FREE", lambda p: toned(f"~{p.free:,}", free), True, lambda p: -p.free),
        Column("ON ONE NODE", lambda p: f"~{p.largest_free:,}", True, lambda p: -p.largest_free),
    ]


def estimated(found: Estimate) -> Lines:
    unit = found.pools[0].pool.unit if found.pools else "gpu"
    job = (
        counted(found.gpus, unit) if found.pods == 1 else f"{counted(found.pods, 'pod')} of {counted(found.gpus, unit)}"
    )
    ago = f"{duration(found.age)} ago"
    if found.fits is None:
        yield [("Unknown", "bold"), f": the recorder last published its pool totals {ago}"]
    elif found.fits:
        yield [("Probably", "good bold"), f": {some(found.roomy)} had room for {job} {ago}"]
    else:
        within = " within the quota" * any(each.quota for each in found.pools)
        yield [("Probably not", "warn bold"), f": no pool had room for {job}{within} {ago}"]
    yield fact("Caution", toned(_CAUTION, "warn"))
    yield ""
    yield from tabulate(
        [
            Column("POOL", lambda each: each.pool.name),
            Column("FREE", lambda each: f"~{each.pool.free:,}", True),
            Column("ON ONE NODE", lambda each: f"~{each.pool.largest_free:,}", True),
            Column("SUCH PODS", lambda each: f"~{each.seats:,}", True),
            Column("", lambda each: toned(f"over quota {each.quota}" if each.quota else "", "bad")),
        ],
        found.pools,
    )
