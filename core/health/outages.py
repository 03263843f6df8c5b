"""Faults over time: outages, their sums, and the nodes that keep having them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from poolwatch.core.model.fleet import Placement

# When this many nodes fail within this many seconds of each other, the cause is not in any of them.
MANY_NODES, AT_ONCE = 3, 300.0


class FaultSpan(Struct, frozen=True, kw_only=True):
    node: str
    gpu: str | None = None
    kind: str
    text: str
    started_at: float
    ended_at: float | None = None
    # If true, it was there when watching began or resumed.
    started_approximate: bool = False
    # If set, it ended at some time between this and `ended_at`.
    ended_after: float | None = None
    maintenance: bool = False
    holders: tuple[Placement, ...] = ()

    def touches(self, placement: Placement) -> bool:
        """A holder whose cards are not known may have had this one."""
        named = self.gpu is not None and placement.gpus and not self.gpu.startswith("GPU ")
        return placement.node == self.node and (not named or self.gpu in (*placement.gpus, *placement.devices))


class Outage(NamedTuple):
    """Faults of one node that overlap or touch. One of no length counts, and adds no time."""

    node: str
    start: float
    end: float


class FaultSum(NamedTuple):
    name: str
    faults: int
    hours: float


FAULT_GROUPINGS: dict[str, Callable[[FaultSpan], str | None]] = {
    "node": lambda fault: fault.node,
    "gpu": lambda fault: fault.gpu and (f"{fault.node} {fault.gpu}" if fault.gpu.startswith("GPU ") else fault.gpu),
    "kind": lambda fault: fault.kind,
}


def outages(faults: Iterable[FaultSpan], until: float) -> list[Outage]:
    """As they were known at `until`."""
    merged: list[Outage] = []
    for fault in sorted(faults, key=lambda fault: (fault.node, fault.started_at)):
        if fault.started_at > until:
            continue
        end = until if fault.ended_at is None else min(fault.ended_at, until)
        if merged and merged[-1].node == fault.node and fault.started_at <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(end, merged[-1].end))
        else:
            merged.append(Outage(fault.node, fault.started_at, end))
    return merged


def fault_sums(faults: Iterable[FaultSpan], by: str, since: float | None, until: float) -> list[FaultSum]:
    """Worst first."""
    groups: dict[str, list[FaultSpan]] = {}
    for fault in faults:
        if name := FAULT_GROUPINGS[by](fault):
            groups.setdefault(name, []).append(fault)
    merged = {name: outages(group, until) for name, group in groups.items()}
    sums = (
        FaultSum(name, len(found), sum(max(0.0, each.end - max(each.start, since or 0)) for each in found) / 3600)
        for name, found in merged.items()
        if found
    )
    return sorted(sums, key=lambda each: (-each.faults, -each.hours, each.name))


def own_outages(faults: Iterable[FaultSpan], at: float, days: float) -> dict[str, list[Outage]]:
    """By node, those that began in the days before `at`. Maintenance and outages of many nodes are left out."""
    found = sorted(outages((fault for fault in faults if not fault.maintenance), at), key=lambda each: each.start)
    starts = [each.start for each in found]
    shared: set[int] = set()
    last = 0
    for first, start in enumerate(starts):
        # Each stretch is looked at once, since a whole cluster can fail together.
        if (end := bisect_right(starts, start + AT_ONCE)) > last:
            last = end
            if len({each.node for each in found[first:end]}) >= MANY_NODES:
                shared.update(range(first, end))
    own: dict[str, list[Outage]] = {}
    for index in range(bisect_left(starts, at - days * 86400), len(found)):
        if index not in shared:
            own.setdefault(found[index].node, []).append(found[index])
    return own
