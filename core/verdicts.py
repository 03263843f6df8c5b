"""Why a pod waits."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from poolwatch.core.constraints import Selector, Taint, Value
from poolwatch.core.fleet import Fleet, NodeState, Offer, Waiting
from poolwatch.core.node_health import CORDON
from poolwatch.core.quantity import describe
from poolwatch.core.study import Study
from poolwatch.core.vendors import CLASS_RESOURCE
from poolwatch.core.words import counted, some

_ORDER = ("gated", "fits", "unknown", "too-large", "selector", "taint", "cpu-memory", "fragmentation")


class Obstacles(Struct, frozen=True):
    """Everything that keeps one pod off one node."""

    state: NodeState
    offer: Offer
    gpus: int
    unmet: Selector
    taints: tuple[Taint, ...]
    short: tuple[tuple[str, int], ...]
    closed: tuple[str, ...]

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

    def __str__(self) -> str:
        parts = [*self.closed]
        parts += [f"{counted(self.gpus, self.offer.supply.unit)} short"] if self.gpus else []
        parts += [f"{describe(resource, count)} short" for resource, count in self.short]
        parts += [f"lacks {requirement}" for requirement in self.unmet]
        parts += [f"taint {taint} not tolerated" for taint in self.taints]
        return f"{self.state.name}: {', '.join(parts) or 'has room'}"


class Verdict(Value, frozen=True):
    verdict: str
    causes: tuple[str, ...]
    summary: str
    moves: int | None = None
    # The pool in which moves would seat it, in which it is stuck, or of the node that the summary names.
    pool: str | None = None
    # The node whose room or obstacle the summary tells of.
    node: str | None = None


def obstacles(waiting: Waiting, state: NodeState, offer: Offer) -> Obstacles:
    node = state.host.node
    assert node is not None
    constraints = waiting.need.constraints
    closed = ("cordoned",) if node.cordoned and constraints.untolerated((CORDON,)) else ()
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


def offering(waiting: Waiting, studies: Sequence[Study]) -> list[Study]:
    return [study for study in studies if waiting.resource in study.pool.resources]


def usable(waiting: Waiting, studies: Sequence[Study]) -> list[Study]:
    return [s for s in studies if s.usable_by(waiting.resource, waiting.count, waiting.need.constraints)]


def judge(fleet: Fleet, waiting: Waiting, studies: Sequence[Study]) -> Verdict:
    by_claim = waiting.resource.startswith(CLASS_RESOURCE)
    if "Node" in fleet.origin.blind or (by_claim and "ResourceSlice" in fleet.origin.blind):
        return _verdict({"unknown": "the nodes or their devices cannot be read"}, {})
    pools = usable(waiting, studies)
    causes = dict(_static_causes(waiting, offering(waiting, studies)))
    if any(study.pool.free is None for study in pools):
        causes.setdefault("unknown", "free GPUs are not known, because not every holder can be read")
        return _verdict(causes, {})
    nearest: dict[str, Obstacles] = {}
    for kind, summary, found in _node_causes(waiting, pools):
        causes.setdefault(kind, summary)
        nearest.setdefault(kind, found)
    if "fits" in causes or "unknown" in causes:
        return _verdict(causes, nearest)
    plans = [(study.seat(waiting.wanted, waiting.need), study) for study in pools]
    if seated := [(solution, study) for solution, study in plans if solution.steps]:
        solution, study = min(seated, key=lambda entry: len(entry[0].steps))
        node = study.board.states[solution.seat_node or 0].name
        causes["fragmentation"] = f"{counted(len(solution.steps), 'move')} would seat it on {node}"
        return _verdict(causes, nearest, len(solution.steps), study.pool.name)
    if causes:
        return _verdict(causes, nearest)
    return _shortage(waiting, pools)


def _verdict(
    causes: dict[str, str], nearest: dict[str, Obstacles], moves: int | None = None, pool: str | None = None
) -> Verdict:
    ordered = tuple(cause for cause in _ORDER if cause in causes)
    pool = pool or next((nearest[cause].offer.supply.pool for cause in ordered if cause in nearest), None)
    node = nearest[ordered[0]].state.name if ordered[0] in nearest else None
    return Verdict(ordered[0], ordered, causes[ordered[0]], moves, pool, node)


def _static_causes(waiting: Waiting, studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    if waiting.pod.gates:
        yield "gated", f"held back by {some(waiting.pod.gates)}"
    constraints = waiting.need.constraints
    matching = [size for study in studies if (size := study.largest_matching(constraints)) is not None]
    largest = max(matching or [study.largest for study in studies], default=0)
    if not studies:
        yield "too-large", f"no node offers {waiting.resource}"
    elif largest < waiting.count:
        which = "matching node" if matching and constraints.affinity else "node"
        yield "too-large", f"the largest {which} has {counted(largest, studies[0].pool.unit)}"
    if studies and not matching:
        wanted = (str(term) for alternatives in constraints.affinity for terms in alternatives for term in terms)
        yield "selector", f"no GPU node matches {some(list(wanted))}"


def _node_causes(waiting: Waiting, studies: Sequence[Study]) -> Iterator[tuple[str, str, Obstacles]]:
    unevaluated = waiting.need.constraints.unevaluated
    seen = set()
    crowded: list[Obstacles] = []
    for study in studies:
        for state, offer in study.offers:
            if offer.room < waiting.wanted:
                break
            found = obstacles(waiting, state, offer)
            kinds = found.kinds or ["fits"]
            if len(kinds) > 1 or kinds[0] in seen:
                continue
            if kinds == ["fits"] and unevaluated:
                yield "unknown", f"{state.name} has room, but this is not evaluated: {', '.join(unevaluated)}", found
            elif kinds == ["fits"]:
                yield "fits", f"{state.name} can take it now", found
            elif not offer.open:
                continue
            elif kinds == ["cpu-memory"]:
                crowded.append(found)
                continue
            else:
                yield kinds[0], str(found), found
            seen.add(kinds[0])
    if crowded:
        nearest = min(crowded, key=lambda found: (found.shortfall(waiting), found.state.name))
        yield "cpu-memory", str(nearest), nearest


def _shortage(waiting: Waiting, studies: Sequence[Study]) -> Verdict:
    roomiest = max(studies, key=lambda study: study.pool.free or 0).pool
    free = f"{counted(roomiest.free or 0, roomiest.unit)} free in {roomiest.name}"
    enough = [(study.pool.free or 0) >= waiting.wanted for study in studies]
    if any(enough):
        causes = ("stuck",) if all(enough) else ("stuck", "capacity")
        return Verdict("stuck", causes, f"{free}, but no allowed moves seat it", pool=roomiest.name)
    return Verdict("capacity", ("capacity",), f"needs {waiting.wanted}, with {free}", pool=roomiest.name)
