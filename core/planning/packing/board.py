"""One pool's schedulable nodes and movable pods, in a form that is quick to search.

All of a node's spare resources are packed into one integer, a biased field each. Taking a pod's needs is
then one subtraction, and they fit if the bias bit of every field that the pod asks for is still set.
All other rules are the filters': those that never change give a shape its nodes, and the move filter asks the rest.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import combinations, compress, islice

from msgspec.structs import replace

from poolwatch.core.errors import Interrupt
from poolwatch.core.model.fleet import Availability, NodeState, Placement, Pool
from poolwatch.core.model.kube.snapshot import PodInfo
from poolwatch.core.model.outcomes import FaultKind, Pin, PinKind
from poolwatch.core.planning.disruption import Replicas
from poolwatch.core.planning.packing.move_filter import MoveFilter
from poolwatch.core.planning.packing.pieces import Mover, Shape, Step, cost_of, largest_first
from poolwatch.core.scheduling.bitsets import members, union
from poolwatch.core.scheduling.scheduler import PodFit, Scheduler

_WIDTH = 96
_BIAS = 1 << (_WIDTH - 1)
_FIELD = (1 << _WIDTH) - 1
_MOST_SUBSETS = 400
Price = tuple[int, int, int]


def gpus_in(spare: int) -> int:
    return (spare & _FIELD) - _BIAS


class Board:
    """With `reserved`, it also has the nodes whose taints are not routine, for the pods that tolerate them.

    The `unfit` nodes keep their free GPUs, but no pod moves onto one, and no room is made on one.
    """

    def __init__(
        self, pool: Pool, scheduler: Scheduler, interrupt: Interrupt, unfit: Set[str], reserved: bool = False
    ) -> None:
        self.pool, self.scheduler, self.interrupt = pool, scheduler, interrupt
        entries = ((state, state.offer(pool.name)) for state in pool.nodes)
        usable = [(state, offer) for state, offer in entries if offer.open or (reserved and is_only_reserved(state))]
        self.states: list[NodeState] = [state for state, _ in usable]
        self.offers: list[Availability] = [offer for _, offer in usable]
        self.largest = max((offer.total for offer in self.offers), default=0)
        # Each node's number in the scheduler, its bit, and the way back.
        self.numbers = [scheduler.index.numbers[state.name] for state in self.states]
        self.bits = [1 << number for number in self.numbers]
        self.local = {number: node for node, number in enumerate(self.numbers)}
        self.every_node = union(self.bits)
        self._unfit = union(bit for bit, state in zip(self.bits, self.states, strict=True) if state.name in unfit)
        self.move_filter = MoveFilter(scheduler, self.numbers)
        self._shifts: dict[str, int] = {}
        self._shapes: dict[Hashable, Shape] = {}
        self._shape_of: dict[tuple[int, PodFit], Shape] = {}
        self._pins: dict[str, Pin] = {}
        self._departures: dict[int, dict[int, int]] = {}
        # What searches have found of one node, by all that it depends on. Most nodes stay as they are in a search.
        self.prices: dict[Hashable, Price | None] = {}
        for name in sorted({name for state in self.states for name in state.spare} - set(pool.resources)):
            self._shifts[name] = _WIDTH * (len(self._shifts) + 1)
        self.spare = [self._pack(state, offer) for state, offer in usable]
        self.gpus = [*map(gpus_in, self.spare)]
        self._replicas = Replicas(placement for state in pool.nodes for placement in state.placements)
        self.residents = [self._movers(index) for index in range(len(usable))]
        self.least_cost = min((mover.cost for movers in self.residents for mover in movers), default=0)

    def _pack(self, state: NodeState, offer: Availability) -> int:
        gpus = offer.room or min(0, offer.supply.allocatable - offer.held)
        return _BIAS + gpus + sum((_BIAS + state.spare.get(name, 0)) << at for name, at in self._shifts.items())

    def _movers(self, node: int) -> list[Mover]:
        self.interrupt.check()
        faulty = {device.id for device in self.offers[node].supply.devices if device.fault}
        movers = []
        for placement in self.states[node].placements:
            if placement.movability.pin or placement.pool != self.pool.name or not faulty.isdisjoint(placement.devices):
                continue
            if self.bits[node] & self._unfit:
                self._pins[placement.key] = Pin(PinKind.UNFIT_NODE)
            elif pod := self.scheduler.index.pod_on(self.numbers[node], (placement.namespace, placement.pod or "")):
                shape = self._mover_shape(placement.count, pod)
                if shape.admitted & ~self.bits[node] or len(self.bits) == 1:
                    movers.append(Mover(placement, shape, node, pod, cost=self._replicas.weight(placement, pod)))
                else:
                    doubts = ", ".join(pod.need.constraints.unevaluated)
                    self._pins[placement.key] = Pin(PinKind.NOT_EVALUATED if doubts else PinKind.NOWHERE_ELSE, doubts)
        return sorted(movers, key=largest_first)

    def _mover_shape(self, gpus: int, pod: PodInfo) -> Shape:
        fit = self.scheduler.fit(pod, replacement=True)
        if (gpus, fit) not in self._shape_of:
            self.move_filter.watch(fit)
            targets = self.move_filter.prospects(fit) & ~fit.doubted & ~self._unfit
            self._shape_of[gpus, fit] = self._shape(gpus, fit, targets)
        return self._shape_of[gpus, fit]

    def seat(self, gpus: int, fit: PodFit | None = None) -> Shape:
        """With no pod, a seat for any job of that many GPUs."""
        return self._shape(gpus, fit, self.move_filter.seat_prospects(fit, self.every_node) if fit else self.every_node)

    def _shape(self, gpus: int, fit: PodFit | None, admitted: int) -> Shape:
        requests = fit.pod.need.requests if fit else ()
        asked = [(name, n) for name, n in requests if n and name not in self.pool.resources]
        known = [(self._shifts[name], count) for name, count in asked if name in self._shifts]
        takes = gpus + sum(count << at for at, count in known)
        admitted = admitted & self.every_node if len(known) == len(asked) else 0
        ruled = fit if fit and (fit.dynamic or fit.nominees) else None
        if (key := (takes, admitted, ruled and ruled.signature)) not in self._shapes:
            mask = _BIAS + sum(_BIAS << at for at, _ in known)
            self._shapes[key] = Shape(len(self._shapes), gpus, takes, mask, admitted, ruled)
        return self._shapes[key]

    def nodes_for(self, shape: Shape) -> Sequence[int]:
        if shape.admitted == self.every_node:
            return range(len(self.bits))
        return [*self.among(shape.admitted)]

    def among(self, bits: int) -> Iterator[int]:
        return map(self.local.__getitem__, members(bits))

    @cached_property
    def by_free(self) -> dict[int, tuple[dict[int, None], int]]:
        """The nodes with each number of free GPUs, in order and as bits."""
        groups: dict[int, dict[int, None]] = {}
        for node, free in enumerate(self.gpus):
            groups.setdefault(free, {})[node] = None
        return {free: (nodes, sum(map(self.bits.__getitem__, nodes))) for free, nodes in groups.items()}

    def by_departures(self, gpus: int) -> dict[int, int]:
        """The nodes, as bits, by how many pods must leave before so many GPUs are free."""
        if gpus not in self._departures:
            groups = self._departures[gpus] = {}
            for bit, residents, spare in zip(self.bits, self.residents, self.spare, strict=True):
                fewest = fewest_by_gpus(residents, spare - gpus)
                groups[fewest] = groups.get(fewest, 0) | bit
        return self._departures[gpus]

    def pinned(self, node: int) -> list[Placement]:
        """With the pins that only the board can tell."""
        own = (p for p in self.states[node].placements if p.pool == self.pool.name)
        pins = ((p, self._pins.get(p.key)) for p in own)
        return [
            replace(p, movability=replace(p.movability, pin=pin)) if pin else p
            for p, pin in pins
            if pin or p.movability.pin
        ]

    def blockers(self, fit: PodFit, node: int) -> tuple[list[Mover], int] | None:
        """The pods whose rules keep a seat off a node, and the nodes that they must leave. None if one cannot move."""
        pods, zone = self.move_filter.blockers(fit, node)
        homes = ((pod, self.residents[self.local[at]] if at in self.local else ()) for pod, at in pods)
        found = [next((mover for mover in movers if mover.pod.key == pod.key), None) for pod, movers in homes]
        return None if None in found else ([*dict.fromkeys(filter(None, found))], zone)

    @cached_property
    def mobile(self) -> list[list[Mover]]:
        """Each node's pods that could ever move: those with room somewhere once other such pods have left."""
        free = sum(self.free())
        roomiest = list(self.spare)
        waiting = [mover for movers in self.residents for mover in movers if mover.shape.gpus <= free]
        mobile: list[list[Mover]] = [[] for _ in self.residents]
        while waiting:
            self.interrupt.check()
            sizes = {mover.shape.takes: mover.shape for mover in waiting}.values()
            room = {s.takes: union(compress(self.bits, map(s.fits, roomiest))) for s in sizes}
            freed = {m: None for m in waiting if room[m.shape.takes] & m.shape.admitted & ~self.bits[m.home]}
            for mover in freed:
                mobile[mover.home].append(mover)
                roomiest[mover.home] += mover.shape.takes
            waiting = [mover for mover in waiting if mover not in freed] if freed else []
        return mobile

    def could_be_gentler(self, steps: Sequence[Step]) -> bool:
        return cost_of(steps) > len(steps) * self.least_cost

    def after(self, steps: Iterable[Step]) -> list[int]:
        spare = list(self.spare)
        for step in steps:
            spare[step.mover.home] += step.mover.shape.takes
            spare[step.target] -= step.mover.shape.takes
        return spare

    def free(self, steps: Iterable[Step] = ()) -> list[int]:
        free = self.gpus[:]
        for step in steps:
            free[step.mover.home] += step.mover.shape.gpus
            free[step.target] -= step.mover.shape.gpus
        return [count if count > 0 else 0 for count in free]


def is_only_reserved(state: NodeState) -> bool:
    return all(fault.kind is FaultKind.TAINTED for fault in state.host.closures)


def price(leaving: Sequence[Mover], gentle: bool) -> Price:
    """Fewer GPUs are easier to find room for. If `gentle`, less disruption comes before that."""
    gpus = cost = 0
    for mover in leaving:
        gpus += mover.shape.gpus
        cost += mover.cost
    return (len(leaving), cost, gpus) if gentle else (len(leaving), gpus, cost)


def fewest_by_gpus(residents: Sequence[Mover], short: int) -> int:
    """How many must leave to free enough GPUs. Residents are sorted largest first."""
    count, lacking = 0, -gpus_in(short)
    for mover in residents:
        if lacking <= 0:
            break
        lacking -= mover.shape.gpus
        count += 1
    return count


def clearances(
    residents: Sequence[Mover], spare: int, takes: int, mask: int, most: int, gentle: bool = False
) -> list[tuple[Mover, ...]]:
    """Up to `most` sets of residents whose departure makes room, the smallest first."""
    short, sizes = spare - takes, [mover.shape.takes for mover in residents]
    if sum(sizes, short) & mask != mask:
        return []
    if (least := fewest_by_gpus(residents, short)) == len(residents):
        return [tuple(residents)]
    found: dict[tuple[int, ...], tuple[Mover, ...]] = {}
    numbers = [mover.shape.number for mover in residents]
    for count in range(least, min(least + 3, len(residents) + 1)):
        subsets = combinations(residents, count), combinations(sizes, count), combinations(numbers, count)
        for leaving, freed, shapes in islice(zip(*subsets, strict=True), _MOST_SUBSETS):
            if shapes not in found and sum(freed, short) & mask == mask:
                found[shapes] = leaving
        if len(found) >= most or () in found:
            break
    ways = sorted(found.values(), key=lambda way: price(way, gentle)) if len(found) > 1 else [*found.values()]
    return ways[:most] or [tuple(residents)]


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
