"""The state and the totals of a fleet, as every screen and export heads them."""

from poolwatch.core.model.fleet import Fleet, Origin
from poolwatch.core.words import counted, number
from poolwatch.widgets.text import Span

_BADGE_TONES = {"LIVE": "good", "STALE": "bad", "REPLAY": "warn", "DEMO": "warn"}


def badge(origin: Origin) -> list[Span]:
    words = [origin.badge, *["DEMO"] * (origin.simulated and origin.replay)]
    return [(" ".join(words), f"{_BADGE_TONES.get(origin.badge, 'accent')} bold")]


def totals(fleet: Fleet) -> list[Span]:
    """Of whole GPUs. Slices and shares are not cards, and so are never added to them."""
    if "Node" in fleet.origin.blind:
        return [("GPUs unknown", "dim")]
    whole = [pool for pool in fleet.pools if pool.unit == "gpu"]
    units = sorted({pool.unit for pool in fleet.pools})
    unit = "gpu" if whole or not units else units[0]
    pools = [pool for pool in fleet.pools if pool.unit == unit]
    known = all(pool.free is not None for pool in pools)
    held = f"{sum(pool.held for pool in pools):,}{'' if known else '+'} held"
    free = sum(pool.free or 0 for pool in pools)
    return [
        (counted(sum(pool.total for pool in pools), unit), "bold"),
        ("" if fleet.origin.kind == "containarium" else f"  {held}", ""),
        (f"  {number(free)} free", "good bold") if known else ("  free unknown", "warn"),
    ]
