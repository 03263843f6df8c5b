"""One pool's schedulable nodes and movable pods, in a form that is quick to search.

All of a node's spare resources are packed into one integer, a biased field each. Taking a pod's needs is
then one subtraction, and they fit if the bias bit of every field that the pod asks for is still set.
"""

from collections.abc import Iterable
from itertools import combinations, islice

from msgspec import Struct

from poolwatch.core.model.constraints import Constraints, Need
from poolwatch.core.model.fleet import NodeState, Offer, Placement, Pool

_WIDTH = 96
_BIAS = 1 << (_WIDTH - 1)
_FIELD = (1 << _WIDTH) - 1
_MOST_SUBSETS = 400


def gpus_in(spare: int) -> int:
    return (spare & _FIELD) - _BIAS


class Shape(Struct, frozen=True, eq=False):
    """What a pod or a seat takes, and the nodes that admit it. Equal pods share one."""

    number: int
    gpus: int
    takes: int
    mask: int
    nodes: frozenset[int]

    def fits(self, spare: int) -> bool:
        return (spare - self.takes) & self.mask == self.mask


class Mover(Struct, frozen=True, eq=False):
    placement: Placement
    shape: Shape
    home: int
    # True if an earlier step brought it here, so that it is now a replacement with another name.
    again: bool = False


class Step(Struct, frozen=True):
    mover: Mover
    target: int


class Board:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        entries = ((state, state.offer(pool.name)) for state in pool.nodes)
        usable = [(state, offer) for state, offer in entries if offer.open]
        self.states: list[NodeState] = [state for state, _ in usable]
        self.offers: list[Offer] = [offer for _, offer in usable]
        self.largest = max((offer.total for offer in self.offers), default=0)
        self._shifts: dict[str, int] = {}
        self._shapes: dict[tuple[int, Need | None], Shape] = {}
        self._admitting: dict[Constraints, frozenset[int]] = {}
        for name in sorted({name for state in self.states for name in state.spare} - set(pool.resources)):
            self._shifts[name] = _WIDTH * (len(self._shifts) + 1)
        self.spare = [self._pack(state, offer) for state, offer in usable]
        self.residents = [self._movers(index) for index in range(len(usable))]

    def _pack(self, state: NodeState, offer: Offer) -> int:
        gpus = offer.room or min(0, offer.supply.allocatable - offer.held)
        return _BIAS + gpus + sum((_BIAS + state.spare.get(name, 0)) << at for name, at in self._shifts.items())

    def _movers(self, index: int) -> list[Mover]:
        faulty = {device.id for device in self.offers[index].supply.devices if device.fault}
        movers = [
            Mover(placement, self.shape(placement.count, placement.movability.need), index)
            for placement in self.states[index].placements
            if placement.movability.pin is None and placement.pool == self.pool.name
            if faulty.isdisjoint(placement.devices)
        ]
        return sorted(movers, key=lambda mover: (-mover.shape.gpus, mover.shape.number))

    def shape(self, gpus: int, need: Need | None = None) -> Shape:
        """With no need, a seat for any job of that many GPUs."""
        if (gpus, need) not in self._shapes:
            asked = [(name, n) for name, n in need.requests if n and name not in self.pool.resources] if need else []
            known = [(self._shifts[name], count) for name, count in asked if name in self._shifts]
            nodes = self._admitted(need.constraints) if need else frozenset(range(len(self.states)))
            self._shapes[gpus, need] = Shape(
                number=len(self._shapes),
                gpus=gpus,
                takes=gpus + sum(count << at for at, count in known),
                mask=_BIAS + sum(_BIAS << at for at, _ in known),
                nodes=nodes if len(known) == len(asked) else frozenset(),
            )
        return self._shapes[gpus, need]

    def _admitted(self, constraints: Constraints) -> frozenset[int]:
        if constraints not in self._admitting:
            self._admitting[constraints] = frozenset(
                index
                for index, state in enumerate(self.states)
                if (node := state.host.node)
                if not (node.taints and constraints.untolerated(node.taints))
                if not (constraints.affinity and constraints.unmet(node.name, node.labels))
            )
        return self._admitting[constraints]

    def pinned(self, node: int) -> list[Placement]:
        return [p for p in self.states[node].placements if p.movability.pin and p.pool == self.pool.name]

    def after(self, steps: Iterable[Step]) -> list[int]:
        spare = list(self.spare)
        for step in steps:
            spare[step.mover.home] += step.mover.shape.takes
            spare[step.target] -= step.mover.shape.takes
        return spare

    def free(self, steps: Iterable[Step] = ()) -> list[int]:
        return [max(0, gpus_in(spare)) for spare in self.after(steps)]


def clearances(residents: list[Mover], spare: int, takes: int, mask: int, most: int) -> list[tuple[Mover, ...]]:
    """Up to `most` sets of residents whose departure makes room, the smallest first."""
    short = spare - takes
    if (short + sum(mover.shape.takes for mover in residents)) & mask != mask:
        return []
    found: dict[tuple[int, ...], tuple[Mover, ...]] = {}
    # Residents are sorted largest first, so this is the fewest that can free enough GPUs.
    least, lacking = 0, -gpus_in(short)
    while lacking > 0:
        lacking -= residents[least].shape.gpus
        least += 1
    for count in range(least, min(least + 3, len(residents) + 1)):
        for leaving in islice(combinations(residents, count), _MOST_SUBSETS):
            if (short + sum(mover.shape.takes for mover in leaving)) & mask == mask:
                found.setdefault(tuple(mover.shape.number for mover in leaving), leaving)
        if len(found) >= most or () in found:
            break
    ranked = sorted(found.values(), key=lambda leaving: (len(leaving), sum(m.shape.gpus for m in leaving)))
    return ranked[:most] or [tuple(residents)]


def fewest_departures(residents: list[Mover], short: int, mask: int) -> int | None:
    """A lower bound on how many residents must leave to make up `short`; None if all are too few."""
    fewest = 0
    at = 0
    while mask >> at:
        lacking = _BIAS - ((short >> at) & _FIELD) if (mask >> at) & _BIAS else 0
        if lacking > 0:
            count = 0
            for size in sorted([(mover.shape.takes >> at) & _FIELD for mover in residents], reverse=True):
                lacking -= size
                count += 1
                if lacking <= 0:
                    break
            else:
                return None
            fewest = max(fewest, count)
        at += _WIDTH
    return fewest
