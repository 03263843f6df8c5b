"""A window of history, with what broke in it and how its placements fared."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from poolwatch.core.accounting.activity import Spell
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Placement
from poolwatch.core.model.window import Window


class Past(Struct, frozen=True):
    window: Window
    faults: Sequence[FaultSpan] = ()
    # Those of them that the filter finds.
    matching: Sequence[FaultSpan] = ()
    # These two are by a placement's key and start.
    spells: Mapping[object, Sequence[Spell]] = {}
    failure_order: Mapping[object, str] = {}

    def spells_of(self, placement: Placement) -> Sequence[Spell]:
        return self.spells.get((placement.key, placement.placed_at), ())

    def idle_share(self, placement: Placement) -> float | None:
        """Of the time for which its cards were measured."""
        spells = self.spells_of(placement)
        measured = sum(spell.measured * (spell.until - spell.since) for spell in spells)
        return sum(spell.idle * (spell.until - spell.since) for spell in spells) / measured if measured else None
