"""What the History view is given of the past."""

from msgspec import Struct

from poolwatch.core.model.fleet import Placement


class Sample(Struct, frozen=True):
    """The whole-card totals of a fleet at one time."""

    at: float
    held: int
    free: int | None


class Window(Struct, frozen=True):
    """A span of history. In a gap, nothing was watching."""

    since: float
    until: float
    placements: tuple[Placement, ...] = ()
    samples: tuple[Sample, ...] = ()
    gaps: tuple[tuple[float, float], ...] = ()
    # True if there were more placements than were loaded.
    cut: bool = False


def held_at(placement: Placement, at: float) -> bool:
    return (placement.placed_at or 0) <= at < (placement.released_at or float("inf"))
