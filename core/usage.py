"""GPU-hours over a span of time, with a shared card counted once."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from poolwatch.core.fleet import Placement

GROUPINGS: dict[str, Callable[[Placement], str]] = {
    "namespace": lambda placement: placement.namespace,
    "workload": lambda placement: f"{placement.namespace}/{placement.workload}",
    "pool": lambda placement: placement.pool or "unknown",
}


class Usage(Struct):
    """Slices, and shares whose card is unknown, are not cards and so are counted apart."""

    name: str
    placements: int = 0
    gpu_hours: float = 0.0
    slice_hours: float = 0.0
    share_hours: float = 0.0
    approximate: bool = False


def usage(placements: Iterable[Placement], by: str, since: float | None, until: float) -> list[Usage]:
    groups: dict[str, Usage] = {}
    edges: dict[tuple[str, str, str], list[tuple[float, int, str]]] = {}
    for placement in placements:
        if placement.placed_at is None:
            continue
        start, end = max(placement.placed_at, since or 0), min(placement.released_at or until, until)
        if end < start:
            continue
        name = GROUPINGS[by](placement)
        group = groups.setdefault(name, Usage(name))
        group.placements += 1
        group.approximate |= placement.approximate
        # An exporter binds a slice to its parent's UUID, which does not tell slices apart.
        cards = placement.devices or (() if placement.unit == "slice" else placement.gpus)
        unit = "slice" if placement.unit == "slice" else "gpu"
        for card in cards:
            edges.setdefault((unit, placement.node, card), []).extend([(start, 1, name), (end, -1, name)])
        if not cards or placement.unit == "gpu":
            _add(group, placement.unit, max(0, placement.count - len(cards)) * (end - start))
    for (unit, _, _), changes in edges.items():
        holders: Counter[str] = Counter()
        previous = 0.0
        for at, step, name in sorted(changes):
            sharing = [holder for holder, count in holders.items() if count > 0]
            for holder in sharing:
                _add(groups[holder], unit, (at - previous) / len(sharing))
            holders[name] += step
            if not holders[name]:
                del holders[name]
            previous = at
    return sorted(groups.values(), key=lambda group: (-group.gpu_hours, group.name))


def _add(group: Usage, unit: str, seconds: float) -> None:
    field = f"{unit}_hours"
    setattr(group, field, getattr(group, field) + seconds / 3600)
