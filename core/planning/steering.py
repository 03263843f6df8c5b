"""The commands that carry out a plan against the default scheduler.

An eviction does not choose where the replacement lands: left alone it lands back where it was, and any
smaller pending pod takes the room. So the nodes that matter are tainted for as long as the plan runs, and
only the right pod is given a toleration.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from msgspec import Struct

from poolwatch.core.model.fleet import Fleet, Origin, Placement, Waiting
from poolwatch.core.model.outcomes import Pin, PinKind
from poolwatch.core.planning.packing.board import Board, Step
from poolwatch.core.wording.kubectl import compact, kubectl, quoted, tolerate, toleration_patch

HOLD = "poolwatch.dev/hold"
_PATIENCE = 600
_UNFINISHED = "status.phase!=Failed,status.phase!=Succeeded"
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

    staying = (p for p in fleet.placements() if p.movability.pin != Pin(PinKind.TERMINATING))
    pods = {(p.namespace, p.pod): p.movability.owner for p in staying}
    replicas = Counter((namespace, owner) for (namespace, _), owner in pods.items())
    for number, step in enumerate(steps, 1):
        placement, target = step.mover.placement, names[step.target]
        where = f"to {target}" if steer else f"(there is room on {target}; any landing will do)"
        who = f"the replacement of {placement.holder}" if step.mover.again else placement.holder
        first, *rest = _evict_again(origin, placement) if step.mover.again else _evict(origin, placement)
        commands.append(Command(first, f"Move {number} of {len(steps)}: {who} from {placement.node} {where}"))
        count = replicas[placement.namespace, placement.movability.owner]
        commands += map(Command, (*rest, _reseat(origin, placement, count, target if steer else None)))

    if waiting:
        pod = waiting.pod
        seat = names[seats[0]]
        commands.append(Command(tolerate(origin, pod, [_toleration(seat)]), f"Let {pod.name} alone onto {seat}"))
        wait = ("wait", "--for=condition=PodScheduled", f"pod/{pod.name}", f"--timeout={_PATIENCE}s")
        commands.append(Command(kubectl(origin, *wait, namespace=pod.namespace)))
    tainted = [names[node] for node in sorted(held | entered)]
    release = kubectl(origin, "taint", "nodes", "--", *tainted, f"{HOLD}-")
    # kubectl fails to lift a taint that is not there, so the undo first makes sure that it is.
    ensure = kubectl(origin, "taint", "nodes", "--overwrite", "--", *tainted, f"{HOLD}:NoSchedule")
    undo = Command(f"{ensure} && {release}", "To stop at any point, lift the taints. Pods that have moved stay put")
    return Procedure((*commands, Command(release, "Lift the taints")), (undo,))


def _landing_matters(board: Board, steps: Sequence[Step], held: set[int]) -> bool:
    """False if every replacement has room wherever the earlier ones land."""
    if any(step.target in held or step.mover.shape.fit for step in steps):
        return True
    if len({step.mover.shape for step in steps}) == 1:
        return False
    for earlier, step in enumerate(steps):
        shape = step.mover.shape
        if sum(shape.fits(board.spare[node]) for node in board.nodes_for(shape) if node not in held) <= earlier:
            return True
    return False


def _pass(node: str) -> str:
    """The taint value that admits a pod to this node alone."""
    return node if _LABEL_VALUE.fullmatch(node) else hashlib.sha256(node.encode(errors="replace")).hexdigest()[:12]


def _toleration(node: str) -> dict[str, str]:
    return {"key": HOLD, "value": _pass(node), "effect": "NoSchedule"}


def _until(done: str, meanwhile: str = "") -> str:
    return f'for i in $(seq {_PATIENCE}); do {done} && break; {meanwhile}sleep 1; done; [ "$i" -lt {_PATIENCE} ]'


def _eviction(origin: Origin, placement: Placement, name: str, name_in_url: str) -> tuple[str, str]:
    """Evict a pod and wait until it has gone. Both forms of its name are shell words."""
    body = compact({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "%s"}})
    path = f"/api/v1/namespaces/{quote(placement.namespace, safe='')}/pods/{name_in_url}/eviction"
    evict = f"{quoted('printf', body)} {name} | {kubectl(origin, 'create', '-f', '-')} --raw {path}"
    wait = kubectl(origin, "wait", "--for=delete", "pod", f"--timeout={_PATIENCE}s", namespace=placement.namespace)
    # By node too, because a StatefulSet's replacement has the same name.
    gone = f"{wait} --field-selector=metadata.name={name},spec.nodeName={quoted(placement.node)}"
    # A budget refuses until the previous replacement is ready.
    return _until(evict) if placement.movability.budgeted else evict, gone


def _evict(origin: Origin, placement: Placement) -> tuple[str, ...]:
    pod = placement.pod or ""
    return _eviction(origin, placement, quoted(pod), quote(pod, safe="", errors="replace"))


def _evict_again(origin: Origin, placement: Placement) -> tuple[str, ...]:
    """The pod has a new name by now. If it never came to this node, it found room elsewhere and can stay."""
    evict, gone = _eviction(origin, placement, '"$p"', '"$p"')
    here = _siblings(origin, placement, f"spec.nodeName={placement.node},{_UNFINISHED}")
    return (f"for p in $({here} | cut -d' ' -f1); do {evict} && {gone}; done",)


def _reseat(origin: Origin, placement: Placement, replicas: int, target: str | None) -> str:
    """Wait until the owner has all its pods on nodes again, meanwhile letting one that has none onto `target`."""
    seated = _siblings(origin, placement, f"spec.nodeName!=,{_UNFINISHED}")
    steering = ""
    if target:
        patch = toleration_patch([_toleration(target)], bool(placement.movability.need.constraints.tolerations))
        first_unseated = f"{_siblings(origin, placement, 'spec.nodeName=')} | cut -d' ' -f1"
        admit = kubectl(origin, "patch", *patch, namespace=placement.namespace)
        steering = f'for p in $({first_unseated}); do {admit} "pod/$p"; done; '
    return _until(f'[ "$({seated} | wc -w)" -ge {replicas} ]', steering)


def _siblings(origin: Origin, placement: Placement, fields: str) -> str:
    owner = placement.movability.owner
    assert owner is not None
    path = f"{{.items[?(@.metadata.ownerReferences[0].name=={json.dumps(owner.name)})].metadata.name}}"
    words = ("get", "pods", f"--field-selector={fields}", "-o", f"jsonpath={path}")
    return kubectl(origin, *words, namespace=placement.namespace)
