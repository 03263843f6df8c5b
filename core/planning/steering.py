"""From moves and seats to the steps that carry them out against a scheduler.

An eviction does not choose where the replacement lands: left alone it lands back where it was, and any
smaller pending pod takes the room. So the nodes that matter are held with a taint for as long as the plan
runs, and only the right pod is given a toleration.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from poolwatch.core.model.fleet import Fleet, Waiting
from poolwatch.core.model.kube.snapshot import PodInfo, pod_info
from poolwatch.core.planning.disruption import Replicas
from poolwatch.core.planning.script import Script
from poolwatch.core.planning.steps import Cordon, Eviction, Move, Opening, Seat, Steps
from poolwatch.core.scheduling.bitsets import bits_of, members, union
from poolwatch.core.scheduling.scheduler import PodFit, Scheduler
from poolwatch.core.wording.kubectl import Command

# Beyond this many, or one for each move, holding the nodes that have a slot already does more harm than good.
_MOST_GUARDS = 10


class Procedure(Struct, frozen=True):
    steps: Steps = Steps()
    commands: tuple[Command, ...] = ()
    undo: tuple[Command, ...] = ()
    # How many nodes have a slot that a replacement could take, and are too many to hold.
    unguarded: int = 0


class _Mover(NamedTuple):
    move: Move
    pod: PodInfo
    fit: PodFit
    source: int
    target: int
    again: bool


def procedure_for(
    fleet: Fleet,
    moves: Sequence[Move],
    seats: Sequence[tuple[Waiting | None, str]],
    *,
    slot: int | None = None,
    drained: Sequence[str] = (),
) -> Procedure:
    """`moves` are in order. Each seat is a waiting pod and its node, or None where the room is only to be opened.

    A plan for slots gives their size as `slot`, and a drain its nodes as `drained`.
    """
    if not moves and not drained:
        return Procedure()
    # A rank that needs no GPU, such as a launcher, may have its seat on a node that has none.
    seats = [(waiting, node) for waiting, node in seats if node in fleet.nodes]
    scheduler = Scheduler(fleet.snapshot)
    numbers, movers = scheduler.index.numbers, [*_movers(scheduler, moves)]
    held = bits_of([*(numbers[node] for _, node in seats), *(mover.source for mover in movers)])
    held |= _forbidden_zones(scheduler, movers, seats)
    if unfit := bits_of(numbers[name] for name in fleet.unfit.difference(drained) if name in numbers):
        held |= unfit & union(_landings(mover.fit) for mover in movers)
    guards = _slots_at_risk(fleet, scheduler, movers, slot) & ~held if slot else 0
    unguarded = guards.bit_count() if guards.bit_count() > max(_MOST_GUARDS, len(moves)) else 0
    held |= 0 if unguarded else guards
    held |= _targets_at_risk(scheduler, movers, held | bits_of(numbers[name] for name in drained))

    # A gate keeps a pod from being bound whatever room there is, so nothing can wait for that.
    ranks = [(waiting, node) for waiting, node in seats if waiting and not waiting.pod.gates]
    opened = dict.fromkeys(node for waiting, node in seats if not waiting or waiting.pod.gates)
    replicas, leaving = Replicas(fleet.placements()), {move.placement.key for move in moves}
    steps = Steps(
        cordons=tuple(_cordon(fleet, name, leaving) for name in drained),
        holds=tuple(map(scheduler.index.name, members(held))),
        evictions=tuple(_eviction(mover, replicas, held) for mover in movers),
        seats=tuple(Seat(namespace=w.pod.namespace, pod=w.pod.name, uid=w.pod.uid, node=node) for w, node in ranks),
        openings=tuple(opening for node in opened for opening in _openings(fleet, moves, node, slot)),
        slot=slot,
    )
    script = Script(fleet, steps, moves, [*map(scheduler.index.name, members(guards if unguarded else 0))])
    return Procedure(steps, script.commands(), script.undo(), unguarded)


def _movers(scheduler: Scheduler, moves: Sequence[Move]) -> Iterator[_Mover]:
    index, pods = scheduler.index, dict[str, PodInfo]()
    for move in moves:
        placement = move.placement
        source, again = index.numbers[placement.node], placement.key in pods
        pod = pods.get(placement.key) or index.pod_on(source, (placement.namespace, placement.pod or ""))
        assert pod is not None
        pods[placement.key] = pod
        yield _Mover(move, pod, scheduler.fit(pod, replacement=True), source, index.numbers[move.target], again)


def _cordon(fleet: Fleet, name: str, leaving: set[str]) -> Cordon:
    node = fleet.snapshot.nodes[name].node
    staying = tuple(p.holder for p in fleet.nodes[name].placements if p.key not in leaving)
    return Cordon(node=name, uid=node.uid, already=node.cordoned, staying=staying)


def would_preempt(fit: PodFit, closed: int) -> bool:
    """In the moment before it is given its toleration."""
    need, index = fit.pod.need, fit.scheduler.index
    if not need.preempts or need.precedence <= index.lowest_priority:
        return False
    pods = (pod for node in members(fit.admitted & ~closed) for pod in index.nodes[node].pods)
    return any(pod.need.precedence < need.precedence for pod in pods)


def _eviction(mover: _Mover, replicas: Replicas, held: int) -> Eviction:
    placement = mover.move.placement
    return Eviction(
        namespace=placement.namespace,
        pod=mover.pod.name,
        uid=placement.key.partition("/")[0],
        source=placement.node,
        target=mover.move.target,
        gpus=placement.count,
        costs=replicas.costs(placement, mover.pod),
        again=mover.again,
        opens=bool(held >> mover.target & 1) and would_preempt(mover.fit, held),
        ready_seconds=replicas.ready_seconds(placement),
    )


def _openings(fleet: Fleet, moves: Sequence[Move], node: str, slot: int | None) -> Iterator[Opening]:
    for offer in fleet.nodes[node].offers:
        if own := [move for move in moves if move.placement.pool == offer.supply.pool]:
            room = offer.room + sum(m.placement.count * ((m.placement.node == node) - (m.target == node)) for m in own)
            yield Opening(node=node, pool=offer.supply.pool, gpus=room - room % (slot or 1))


def _landings(fit: PodFit) -> int:
    """The nodes that have room for a pod as things stand."""
    scheduler = fit.scheduler
    return fit.admitted & ~union(scheduler.screen(fit.resources, fit.admitted).values())


def _forbidden_zones(scheduler: Scheduler, movers: list[_Mover], seats: Sequence[tuple[Waiting | None, str]]) -> int:
    """A pod that is in the way by a rule would be so anywhere in its zone."""
    zones = 0
    for waiting, node in seats:
        if waiting and scheduler.index.snapshot.whole:
            pods, zone = scheduler.fit(pod_info(waiting.pod)).blockers(scheduler.index.numbers[node])
            in_the_way = {pod.key for pod, _ in pods}
            zones |= union(zone & _landings(mover.fit) for mover in movers if mover.pod.key in in_the_way)
    return zones


def _slots_at_risk(fleet: Fleet, scheduler: Scheduler, movers: list[_Mover], slot: int) -> int:
    """The nodes on which replacements could take a slot that exists."""
    gpus: Counter[int] = Counter()
    for mover in movers:
        gpus[_landings(mover.fit)] += mover.move.placement.count
    pool, found = fleet.pool(movers[0].move.placement.pool or ""), 0
    for state in pool.nodes:
        if (free := state.offer(pool.name).free) >= slot:
            bit = 1 << scheduler.index.numbers[state.name]
            found |= bit * (sum(count for nodes, count in gpus.items() if nodes & bit) > free % slot)
    return found


def _targets_at_risk(scheduler: Scheduler, movers: list[_Mover], closed: int) -> int:
    """The targets that an earlier replacement could fill, and those that are a pod's only room."""
    found, later = 0, Counter(mover.target for mover in movers)
    targets, state = bits_of(later), scheduler.state
    with state.trial():
        for mover in movers:
            fit = mover.fit
            state.remove(mover.pod, mover.source)
            later[mover.target] -= 1
            strays = members(targets & fit.admitted & ~found & ~closed & ~(1 << mover.target))
            found |= bits_of(node for node in strays if later[node] and fit.admits(node, state))
            elsewhere = (fit.admits(node, state) for node in members(_landings(fit) & ~targets & ~closed))
            if not any(elsewhere) and not would_preempt(fit, closed):
                found |= 1 << mover.target
            fit.place(mover.target, state, mover.pod)
    return found
