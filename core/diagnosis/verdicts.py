"""Why a pod waits."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from poolwatch.core.health.node_health import CORDON
from poolwatch.core.model.constraints import Selector, Taint
from poolwatch.core.model.fleet import Fleet, NodeState, Offer, Waiting
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.model.vendors import CLASS_RESOURCE
from poolwatch.core.model.verdicts import Ground, GroundKind, Refusal, Rule, Verdict, VerdictKind
from poolwatch.core.planning.planner import PoolPlanner


class Obstacles(Struct, frozen=True):
    """Everything that keeps one pod off one node."""

    state: NodeState
    offer: Offer
    gpus: int
    unmet: Selector
    taints: tuple[Taint, ...]
    short: tuple[tuple[str, int], ...]
    closed: tuple[Fault, ...]

    @property
    def kinds(self) -> list[str]:
        found = {
            "gpus": self.gpus,
            "selector": self.unmet,
            "taint": self.taints,
            "cpu-memory": self.short,
            "closed": self.closed,
        }
        return [kind for kind, present in found.items() if present]

    def shortfall(self, waiting: Waiting) -> float:
        """What is short besides GPUs, as shares of what the pod asks for."""
        return sum(count / waiting.need.of(resource) for resource, count in self.short)

    @property
    def refusals(self) -> tuple[Refusal, ...]:
        return (
            *(Refusal(Rule.CLOSED, fault=fault) for fault in self.closed),
            *([Refusal(Rule.GPUS, self.offer.supply.unit, self.gpus)] if self.gpus else []),
            *(Refusal(Rule.RESOURCE, *short) for short in self.short),
            *(Refusal(Rule.NODE_LABEL, requirement=requirement) for requirement in self.unmet),
            *(Refusal(Rule.TAINT, taint=taint) for taint in self.taints),
        )

    @property
    def ground(self) -> Ground:
        return Ground(GroundKind.REFUSED, self.state.name, refusals=self.refusals)


def obstacles(waiting: Waiting, state: NodeState, offer: Offer) -> Obstacles:
    node = state.host.node
    assert node is not None
    constraints = waiting.need.constraints
    closed = (Fault(FaultKind.CORDONED),) if node.cordoned and constraints.untolerated((CORDON,)) else ()
    asked = ((name, n) for name, n in waiting.need.requests if n and name not in offer.supply.resources)
    return Obstacles(
        state,
        offer,
        gpus=max(0, waiting.wanted - offer.room),
        unmet=constraints.unmet(node.name, node.labels),
        taints=tuple(t for t in constraints.untolerated(node.taints) if not (closed and t.key == CORDON.key)),
        short=tuple((name, n - left) for name, n in asked if n > (left := state.spare.get(name, 0))),
        closed=closed + state.host.faults,
    )


def offering(waiting: Waiting, planners: Sequence[PoolPlanner]) -> list[PoolPlanner]:
    return [planner for planner in planners if waiting.resource in planner.pool.resources]


def usable(waiting: Waiting, planners: Sequence[PoolPlanner]) -> list[PoolPlanner]:
    return [s for s in planners if s.usable_by(waiting.resource, waiting.count, waiting.need.constraints)]


def verdict_for(fleet: Fleet, waiting: Waiting, planners: Sequence[PoolPlanner]) -> Verdict:
    by_claim = waiting.resource.startswith(CLASS_RESOURCE)
    if "Node" in fleet.origin.blind or (by_claim and "ResourceSlice" in fleet.origin.blind):
        return _verdict({VerdictKind.UNKNOWN: Ground(GroundKind.NODES_HIDDEN)}, {})
    pools = usable(waiting, planners)
    causes = dict(_static_causes(waiting, offering(waiting, planners)))
    if any(planner.pool.free is None for planner in pools):
        causes.setdefault(VerdictKind.UNKNOWN, Ground(GroundKind.HOLDERS_HIDDEN))
        return _verdict(causes, {})
    nearest: dict[VerdictKind, Obstacles] = {}
    for kind, ground, found in _node_causes(waiting, pools):
        causes.setdefault(kind, ground)
        nearest.setdefault(kind, found)
    if VerdictKind.FITS in causes or VerdictKind.UNKNOWN in causes:
        return _verdict(causes, nearest)
    plans = [(planner.seat(waiting.wanted, waiting.need), planner) for planner in pools]
    if seated := [(solution, planner) for solution, planner in plans if solution.steps]:
        solution, planner = min(seated, key=lambda entry: len(entry[0].steps))
        node = planner.board.states[solution.seat_node or 0].name
        causes[VerdictKind.FRAGMENTATION] = Ground(GroundKind.MOVES, node, len(solution.steps))
        return _verdict(causes, nearest, len(solution.steps), planner.pool.name)
    if causes:
        return _verdict(causes, nearest)
    return _shortage(waiting, pools)


def _verdict(
    causes: dict[VerdictKind, Ground],
    nearest: dict[VerdictKind, Obstacles],
    moves: int | None = None,
    pool: str | None = None,
) -> Verdict:
    ordered = tuple(cause for cause in VerdictKind if cause in causes)
    pool = pool or next((nearest[cause].offer.supply.pool for cause in ordered if cause in nearest), None)
    node = nearest[ordered[0]].state.name if ordered[0] in nearest else None
    return Verdict(ordered[0], ordered, causes[ordered[0]], moves, pool, node)


def _static_causes(waiting: Waiting, planners: Sequence[PoolPlanner]) -> Iterator[tuple[VerdictKind, Ground]]:
    if waiting.pod.gates:
        yield VerdictKind.GATED, Ground(GroundKind.GATES, names=waiting.pod.gates)
    constraints = waiting.need.constraints
    matching = [size for planner in planners if (size := planner.largest_matching(constraints)) is not None]
    largest = max(matching or [planner.largest for planner in planners], default=0)
    if not planners:
        yield VerdictKind.TOO_LARGE, Ground(GroundKind.NOT_OFFERED, names=(waiting.resource,))
    elif largest < waiting.count:
        which = GroundKind.LARGEST_MATCHING_NODE if matching and constraints.affinity else GroundKind.LARGEST_NODE
        yield VerdictKind.TOO_LARGE, Ground(which, count=largest, unit=planners[0].pool.unit)
    if planners and not matching:
        wanted = (str(term) for alternatives in constraints.affinity for terms in alternatives for term in terms)
        yield VerdictKind.SELECTOR, Ground(GroundKind.NO_MATCH, names=tuple(wanted))


def _node_causes(waiting: Waiting, planners: Sequence[PoolPlanner]) -> Iterator[tuple[VerdictKind, Ground, Obstacles]]:
    unevaluated = waiting.need.constraints.unevaluated
    seen = set()
    crowded: list[Obstacles] = []
    for planner in planners:
        for state, offer in planner.offers:
            if offer.room < waiting.wanted:
                break
            found = obstacles(waiting, state, offer)
            kinds = found.kinds or [VerdictKind.FITS]
            if len(kinds) > 1 or kinds[0] in seen:
                continue
            if kinds == [VerdictKind.FITS] and unevaluated:
                yield VerdictKind.UNKNOWN, Ground(GroundKind.NOT_EVALUATED, state.name, names=unevaluated), found
            elif kinds == [VerdictKind.FITS]:
                yield VerdictKind.FITS, Ground(GroundKind.ROOM, state.name), found
            elif not offer.open:
                continue
            elif kinds == [VerdictKind.CPU_MEMORY]:
                crowded.append(found)
                continue
            else:
                yield VerdictKind(kinds[0]), found.ground, found
            seen.add(kinds[0])
    if crowded:
        nearest = min(crowded, key=lambda found: (found.shortfall(waiting), found.state.name))
        yield VerdictKind.CPU_MEMORY, nearest.ground, nearest


def _shortage(waiting: Waiting, planners: Sequence[PoolPlanner]) -> Verdict:
    roomiest = max(planners, key=lambda planner: planner.pool.free or 0).pool
    figures = roomiest.name, roomiest.free or 0, roomiest.unit, waiting.wanted
    enough = [(planner.pool.free or 0) >= waiting.wanted for planner in planners]
    if any(enough):
        causes: tuple[VerdictKind, ...] = (
            (VerdictKind.STUCK,) if all(enough) else (VerdictKind.STUCK, VerdictKind.CAPACITY)
        )
        return Verdict(VerdictKind.STUCK, causes, Ground(GroundKind.NO_MOVES, *figures), pool=roomiest.name)
    return Verdict(
        VerdictKind.CAPACITY, (VerdictKind.CAPACITY,), Ground(GroundKind.TOO_FEW, *figures), pool=roomiest.name
    )
