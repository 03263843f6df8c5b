"""The commands that carry out a plan against the default scheduler.

An eviction does not choose where the replacement lands: left alone it lands back where it was, and any
smaller pending pod takes the room. So the nodes that matter are tainted for as long as the plan runs, and
only the right pod is given a toleration.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from msgspec import Struct

from poolwatch.core.fleet import Fleet, Origin, Placement, Waiting
from poolwatch.core.kubectl import compact, kubectl, quoted, tolerate, toleration_patch
from poolwatch.core.packing.board import Board, Step
from poolwatch.core.records import Owner

HOLD = "poolwatch.dev/hold"
_PATIENCE = 600
_LABEL_VALUE = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")


class Command(Struct, frozen=True):
    """One shell line that stands on its own, and fails if its step does."""

    text: str
    why: str | None = None


class Procedure(Struct, frozen=True):
    commands: tuple[Command, ...] = ()
    undo: tuple[Command, ...] = ()


def procedure(
    fleet: Fleet, board: Board, steps: Sequence[Step], seats: Iterable[int], waiting: Waiting | None
) -> Procedure:
    if not steps:
        return Procedure()
    origin = fleet.origin
    names = [state.name for state in board.states]
    seats = list(seats)
    held = {*seats, *(step.mover.home for step in steps)}
    steer = _landing_matters(board, steps, held)
    entered = {step.target for step in steps} if steer else set()
    entered.update(seats if waiting else ())
    taints = [([names[node] for node in sorted(held - entered)], f"{HOLD}:NoSchedule")]
    taints += [([names[node]], f"{HOLD}={_pass(names[node])}:NoSchedule") for node in sorted(entered)]
    commands = [
        Command(kubectl(origin, "taint", "nodes", "--overwrite", "--", *nodes, taint))
        for nodes, taint in taints
        if nodes
    ]
    commands[0] = Command(commands[0].text, "Keep other pods off the nodes that the plan needs")

    replicas = Counter((p.namespace, p.mobility.owner) for p in fleet.placements() if p.mobility.pin != "terminating")
    for number, step in enumerate(steps, 1):
        placement, target = step.mover.placement, names[step.target]
        where = f"to {target}" if steer else f"(there is room on {target}; any landing will do)"
        yield_to = target if steer else None
        why = f"Move {number} of {len(steps)}: {placement.holder} from {placement.node} {where}"
        commands += _move(origin, placement, why, replicas[placement.namespace, placement.mobility.owner], yield_to)

    if waiting:
        pod = waiting.pod
        seat = names[seats[0]]
        commands.append(Command(tolerate(origin, pod, [_toleration(seat)]), f"Let {pod.name} alone onto {seat}"))
        wait = ("wait", "--for=condition=PodScheduled", f"pod/{pod.name}", f"--timeout={_PATIENCE}s")
        commands.append(Command(kubectl(origin, *wait, namespace=pod.namespace)))
    tainted = [names[node] for node in sorted(held | entered)]
    release = kubectl(origin, "taint", "nodes", "--", *tainted, f"{HOLD}-")
    undo = Command(release, "To stop at any point, lift the taints. Pods that have moved stay where they are")
    return Procedure((*commands, Command(release, "Lift the taints")), (undo,))


def _landing_matters(board: Board, steps: Sequence[Step], held: set[int]) -> bool:
    """False if every replacement has room wherever the earlier ones land."""
    if any(step.target in held for step in steps):
        return True
    if len({step.mover.shape for step in steps}) == 1:
        return False
    for earlier, step in enumerate(steps):
        shape = step.mover.shape
        if sum(shape.fits(board.spare[node]) for node in shape.nodes - held) <= earlier:
            return True
    return False


def _pass(node: str) -> str:
    """The taint value that admits a pod to this node alone."""
    return node if _LABEL_VALUE.fullmatch(node) else hashlib.sha256(node.encode(errors="replace")).hexdigest()[:12]


def _toleration(node: str) -> dict[str, str]:
    return {"key": HOLD, "value": _pass(node), "effect": "NoSchedule"}


def _until(done: str, meanwhile: str = "") -> str:
    return f'for i in $(seq {_PATIENCE}); do {done} && break; {meanwhile}sleep 1; done; [ "$i" -lt {_PATIENCE} ]'


def _move(origin: Origin, placement: Placement, why: str, replicas: int, target: str | None) -> Iterator[Command]:
    namespace, pod, owner = placement.namespace, placement.pod or "", placement.mobility.owner
    assert owner is not None
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}/eviction"
    evict = f"{quoted('printf', '%s', compact(eviction))} | {kubectl(origin, 'create', '--raw', path, '-f', '-')}"
    # A budget refuses until the previous replacement is ready.
    yield Command(_until(evict) if placement.mobility.budgeted else evict, why)

    # By node too, because a StatefulSet's replacement has the same name.
    this_pod = f"--field-selector=metadata.name={pod},spec.nodeName={placement.node}"
    wait = ("wait", "--for=delete", "pod", this_pod, f"--timeout={_PATIENCE}s")
    yield Command(kubectl(origin, *wait, namespace=namespace))

    seated = _siblings(origin, namespace, owner, "spec.nodeName!=,status.phase!=Failed,status.phase!=Succeeded")
    steering = ""
    if target:
        patch = toleration_patch([_toleration(target)], bool(placement.mobility.need.constraints.tolerations))
        first_unseated = f"{_siblings(origin, namespace, owner, 'spec.nodeName=')} | cut -d' ' -f1"
        admit = kubectl(origin, "patch", *patch, namespace=namespace)
        steering = f'for p in $({first_unseated}); do {admit} "pod/$p"; done; '
    yield Command(_until(f'[ "$({seated} | wc -w)" -ge {replicas} ]', steering))


def _siblings(origin: Origin, namespace: str, owner: Owner, fields: str) -> str:
    path = f"{{.items[?(@.metadata.ownerReferences[0].name=={json.dumps(owner.name)})].metadata.name}}"
    return kubectl(origin, "get", "pods", f"--field-selector={fields}", "-o", f"jsonpath={path}", namespace=namespace)
