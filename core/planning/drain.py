"""Where the GPU pods of some nodes would go, which of them have nowhere, and which gangs would die."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Gang, Placement
from poolwatch.core.model.kube.constraints import Selector, selects
from poolwatch.core.model.kube.snapshot import PodInfo
from poolwatch.core.model.outcomes import GangState
from poolwatch.core.planning.disruption import is_leaving
from poolwatch.core.planning.plans import Plan, Stranded, cautions_about, kept_off
from poolwatch.core.planning.steering import procedure_for
from poolwatch.core.planning.steps import Move
from poolwatch.core.planning.validation import why_refused
from poolwatch.core.scheduling.bitsets import bits_of, members
from poolwatch.core.scheduling.scheduler import PodFit, Scheduler
from poolwatch.core.wording.outcomes import pin_text
from poolwatch.core.wording.verdicts import refusal_text
from poolwatch.core.words import counted, near_names, some

_ATTEMPTS = 5


class _Leaver(NamedTuple):
    placement: Placement
    pod: PodInfo
    fit: PodFit


def nodes_selected(fleet: Fleet, selector: Selector) -> list[str]:
    found = [s.name for s in fleet.gpu_nodes() if s.host.node and selects(selector, s.host.node.labels)]
    if not found:
        raise PoolwatchError(f"No GPU node has {', '.join(map(str, selector))}")
    return found


def plan_drain(fleet: Fleet, scheduler: Scheduler, names: Sequence[str]) -> Plan:
    names = [*dict.fromkeys(names)]
    if not fleet.complete:
        raise PoolwatchError("Cannot plan a drain: not every holder can be read, so free GPUs are unknown")
    known = fleet.nodes.keys() & fleet.snapshot.nodes.keys()
    for name in names:
        if name not in known:
            raise PoolwatchError(f"There is no GPU node {name}. {near_names(name, known)}")
    leavers, pinned = [], dict[str, Stranded]()
    for placement in (p for name in names for p in fleet.nodes[name].placements if not is_leaving(p)):
        node, pin = scheduler.index.numbers[placement.node], placement.movability.pin
        if not pin and (pod := scheduler.index.pod_on(node, (placement.namespace, placement.pod or ""))):
            leavers.append(_Leaver(placement, pod, scheduler.fit(pod, replacement=True)))
        else:
            pinned[placement.holder] = Stranded(placement, pin_text(pin) or "its pod is not known")
    moves, homeless = _Rehousing(fleet, scheduler, names).best(leavers)
    stranded = (*pinned.values(), *homeless)
    placements = [move.placement for move in moves]
    notes = [f"{some(names)} will be left cordoned. Pods that hold no GPU stay: `kubectl drain` moves those."]
    if homeless and len(leavers) > 1:
        notes.append("No pod on another node is moved to make room, and another packing may strand fewer.")
    pools = {state.first_pool for state in map(fleet.nodes.__getitem__, names)}
    return Plan(
        pool=pools.pop() if len(pools) == 1 else None,
        size=0,
        goal=f"drain {some(names)}",
        reached=not stranded,
        exact=not homeless or len(leavers) == 1,
        moves=tuple(moves),
        procedure=procedure_for(fleet, moves, (), drained=names),
        notes=(
            *notes,
            *cautions_about(fleet, placements),
            *kept_off(fleet, [each.placement for each in leavers], names),
        ),
        stranded=stranded,
        gangs=tuple(gang for gang in fleet.gangs if _dies(gang, {*names})),
    )


def _dies(gang: Gang, nodes: set[str]) -> bool:
    """An elastic gang lives on if it keeps its lead and its minimum."""
    running = [rank for rank in gang.ranks if rank.pod and rank.pod.holds]
    lost = [rank for rank in running if rank.pod and rank.pod.node in nodes]
    if not lost or not gang.ranks[1:] or gang.state is GangState.FINISHED:
        return False
    return gang.minimum is None or any(rank.lead for rank in lost) or len(running) - len(lost) < gang.minimum


class _Rehousing:
    def __init__(self, fleet: Fleet, scheduler: Scheduler, drained: Sequence[str]) -> None:
        self._index, self._state = scheduler.index, scheduler.state
        closed = fleet.unfit.union(drained)
        others = [s for s in fleet.gpu_nodes() if s.name in self._index.numbers and s.name not in closed]
        self._room = {self._index.numbers[s.name]: sum(offer.room for offer in s.offers) for s in others}
        self._others = bits_of(self._room)

    def best(self, leavers: list[_Leaver]) -> tuple[list[Move], list[Stranded]]:
        """The largest go first, and then in each new attempt those that the last one stranded."""
        order = sorted(leavers, key=lambda each: (-each.placement.count, each.fit.admitted.bit_count()))
        attempts = [self._attempt(order)]
        while attempts[-1][1] and len(attempts) < _ATTEMPTS:
            stranded = {each.placement.key for each in attempts[-1][1]}
            order.sort(key=lambda each: each.placement.key not in stranded)
            attempts.append(self._attempt(order))
        return min(attempts, key=lambda attempt: len(attempt[1]))

    def _attempt(self, order: list[_Leaver]) -> tuple[list[Move], list[Stranded]]:
        moves, stranded, state, room = [], [], self._state, dict(self._room)
        with state.trial():
            for placement, pod, fit in order:
                mark = state.mark()
                state.remove(pod, self._index.numbers[placement.node])
                nodes = sorted(members(fit.admitted & self._others), key=room.__getitem__)
                roomy = (node for node in nodes if room[node] >= placement.count)
                if (target := next((node for node in roomy if fit.admits(node, state)), None)) is None:
                    stranded.append(Stranded(placement, self._why(fit, nodes, placement)))
                    state.roll_back(mark)
                else:
                    fit.place(target, state, pod)
                    room[target] -= placement.count
                    moves.append(Move(placement, self._index.name(target)))
        return moves, stranded

    def _why(self, fit: PodFit, nodes: list[int], placement: Placement) -> str:
        """`nodes` are those that its fixed rules allow, the roomiest last."""
        if not nodes:
            counts = Counter(refusal_text(r) for node in members(self._others) for r in fit.refusals(node)[-1:])
            return "no other node admits it" + "".join(f": {text}" for text, _ in counts.most_common(1))
        nearest = f"{self._index.name(nodes[-1])}: {why_refused(fit, nodes[-1], self._state, placement.unit)}"
        return f"no room for its {counted(placement.count, placement.unit)}; nearest is {nearest}"
