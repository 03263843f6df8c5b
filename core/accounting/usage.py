"""What groups of placements hold, now or as GPU-hours over a span of time, with a shared card counted once."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from poolwatch.core.model.fleet import Placement
from poolwatch.core.words import counted

GROUPINGS: dict[str, Callable[[Placement], str]] = {
    "namespace": lambda placement: placement.namespace,
    "workload": lambda placement: f"{placement.namespace}/{placement.workload}",
    "pool": lambda placement: placement.pool or "unknown",
}


def held_together(placements: Iterable[Placement]) -> Counter[str]:
    """By unit."""
    held: Counter[str] = Counter()
    shared: set[tuple[str, str, str]] = set()
    for placement in placements:
        if placement.devices:
            shared.update((placement.unit, placement.node, device) for device in placement.devices)
        else:
            held[placement.unit] += placement.count
    return held + Counter(unit for unit, _, _ in shared)


def in_words(held: Counter[str]) -> str:
    return ", ".join(counted(count, unit) for unit, count in sorted(held.items()))


class Usage(Struct):
    """Slices, and shares whose card is unknown, are not cards and so are counted apart."""

    name: str
    placements: int = 0
    gpu_hours: float = 0.0
    slice_hours: float = 0.0
    share_hours: float = 0.0
    approximate: bool = False


class _Card:
    """Splits each moment of one card or slice evenly among the groups that hold it."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._at = 0.0
        self._ends: dict[str, float] = {}

    def take(self, group: str, start: float, end: float, groups: dict[str, Usage]) -> None:
        self.charge(start, groups)
        self._at, self._ends[group] = start, max(end, self._ends.get(group, end))

    def charge(self, until: float, groups: dict[str, Usage]) -> None:
        while self._ends and self._at < until:
            step = min(until, *self._ends.values())
            for name in self._ends:
                _add(groups[name], self._unit, (step - self._at) / len(self._ends))
            self._at, self._ends = step, {name: end for name, end in self._ends.items() if end > step}


def usage(placements: Iterable[Placement], by: str, since: float | None, until: float) -> list[Usage]:
    """`placements` must come oldest first. None is kept, so there may be millions."""
    groups: dict[str, Usage] = {}
    cards: dict[tuple[str, str, str], _Card] = {}
    for placement in placements:
        if placement.placed_at is None:
            continue
        start, end = max(placement.placed_at, since or 0), min(placement.released_at or until, until)
        if end < start:
            continue
        name = GROUPINGS[by](placement)
        group = groups.get(name) or groups.setdefault(name, Usage(name))
        group.placements += 1
        group.approximate |= placement.approximate
        if placement.fraction is not None:
            _add(group, "gpu", placement.count * placement.fraction * (end - start))
            continue
        # An exporter binds a slice to its parent's UUID, which does not tell slices apart.
        known = placement.devices or (() if placement.unit == "slice" else placement.gpus)
        unit = "slice" if placement.unit == "slice" else "gpu"
        for identity in known:
            key = (unit, placement.node, identity)
            (cards.get(key) or cards.setdefault(key, _Card(unit))).take(name, start, end, groups)
        if not known or (placement.unit == "gpu" and placement.count > len(known)):
            _add(group, placement.unit, (placement.count - len(known)) * (end - start))
    for card in cards.values():
        card.charge(until, groups)
    return sorted(groups.values(), key=lambda group: (-group.gpu_hours, group.name))


def _add(group: Usage, unit: str, seconds: float) -> None:
    if unit == "gpu":
        group.gpu_hours += seconds / 3600
    elif unit == "slice":
        group.slice_hours += seconds / 3600
    else:
        group.share_hours += seconds / 3600
