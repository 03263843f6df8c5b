"""A plan's steps as lines for a POSIX shell, for those who have only kubectl.

Each line stands on its own, and fails if its step does. In one shell, a variable also turns every line after a
failure into a failure that does nothing: `exit` would close the terminal that they were pasted into.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from poolwatch.core.model.fleet import Fleet, Placement
from poolwatch.core.planning.holds import EFFECT, HOLD, digest, hold_value, lift_command, toleration
from poolwatch.core.planning.steps import Eviction, Move, Steps
from poolwatch.core.wording.kubectl import Command, compact, kubectl, quoted, tolerate, toleration_patch

_STOPPED = "poolwatch_stopped"
_PATIENCE = '"${POOLWATCH_WAIT:-600}"'
_UNFINISHED = "status.phase!=Failed,status.phase!=Succeeded"
_READY = '{.status.conditions[?(@.type=="Ready")].status}'
_HELD_BY = f'{{.spec.taints[?(@.key=="{HOLD}")].value}}'
# Reads a `p` for each pod, and its GPUs.
_WITHIN = '{for(i=1;i<=NF;i++)if($i=="p")p++;else g+=$i}END{exit !(%s)}'


def _all(*parts: str) -> str:
    return " && ".join(filter(None, parts))


def _or_say(test: str, complaint: str) -> str:
    say = quoted("printf", "Stopped: %s\\n", complaint)
    return f"{{ {test} || {{ {say} >&2; false; }}; }}"


def _until(done: str, complaint: str) -> str:
    loop = f'until {done}; do i=$((i+1)); [ "$i" -le {_PATIENCE} ] || break; sleep 1; done'
    return _or_say(f'{{ i=0; {loop}; [ "$i" -le {_PATIENCE} ]; }}', complaint)


def _each(fields: str) -> str:
    """kubectl gives a list for several names, and the object itself for one."""
    return f"jsonpath={fields}{{range .items[*]}}{fields}{{end}}"


class Script:
    def __init__(self, fleet: Fleet, steps: Steps, moves: Sequence[Move]) -> None:
        self._fleet, self._steps, self._moves = fleet, steps, moves
        self._run = f"k{digest(repr(steps))}"
        self._ready = Counter((p.namespace, p.movability.owner) for p in fleet.placements() if not p.trouble)

    def _kubectl(self, *words: str, namespace: str | None = None) -> str:
        return kubectl(self._fleet.origin, *words, namespace=namespace)

    def _prints(self, expected: str, *words: str, namespace: str | None = None) -> str:
        return f'o=$({self._kubectl(*words, namespace=namespace)}) && [ "$o" = {quoted(expected)} ]'

    def commands(self) -> tuple[Command, ...]:
        first, *rest = self._lines()
        return (
            Command(_all(f"{_STOPPED}=1", first.text, f"{_STOPPED}="), first.why),
            *(
                Command(_all(f'[ -z "${{{_STOPPED}-}}" ]', f"{_STOPPED}=1", line.text, f"{_STOPPED}="), line.why)
                for line in rest
            ),
        )

    def undo(self) -> tuple[Command, ...]:
        found = []
        if self._steps.holds:
            found.append(Command(self._lift(), "To stop at any point, lift the holds. Pods that have moved stay put"))
        if nodes := [cordon.node for cordon in self._steps.cordons if not cordon.already]:
            own = self._kubectl("uncordon", "--")
            there = self._kubectl("get", "nodes", "--ignore-not-found", "-o", "name", "--", *nodes)
            found.append(
                Command(f'o=$({there}) && {{ [ -z "$o" ] || {own} $(echo "$o"); }}', "Open the drained nodes again")
            )
        return tuple(found)

    def _lines(self) -> Iterator[Command]:
        steps = self._steps
        for position, check in enumerate(filter(None, self._as_planned())):
            yield Command(check, None if position else "Check that the cluster is as it was when the plan was made")
        for position, node in enumerate(steps.holds):
            yield Command(self._hold(node), None if position else "Keep other pods off the nodes that the plan needs")
        if steps.cordons:
            nodes = (cordon.node for cordon in steps.cordons)
            yield Command(self._kubectl("cordon", "--", *nodes), "Cordon the drained nodes, which stay so")
        pods, gpus = Counter[str](), Counter[str]()
        for number, (step, move) in enumerate(zip(steps.evictions, self._moves, strict=True), 1):
            who = f"the replacement of {step.title}" if step.again else step.title
            room = self._no_fuller(step.target, pods[step.target], gpus[step.target])
            yield Command(
                self._move(step, move.placement, room),
                f"Move {number} of {len(steps.evictions)}: {who} from {step.source} to {step.target}",
            )
            pods.update({step.source: -1, step.target: 1})
            gpus.update({step.source: -step.gpus, step.target: step.gpus})
        for opening in steps.openings:
            yield Command(self._no_fuller(opening.node, pods[opening.node], gpus[opening.node]))
        yield from self._seat()
        if steps.holds:
            yield Command(self._lift(), "Lift the holds")

    def _hold(self, node: str) -> str:
        """Without --overwrite, kubectl refuses a node that another run holds."""
        return self._kubectl("taint", "nodes", "--", node, f"{HOLD}={hold_value(self._run, node)}:{EFFECT}")

    def _as_planned(self) -> Iterator[str]:
        steps, uid = self._steps, self._fleet.origin.cluster_uid
        if uid:
            same = self._prints(uid, "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
            yield _or_say(same, "this is not the cluster that the plan was made for")
        elif steps.cordons:
            nodes, uids = [cordon.node for cordon in steps.cordons], "".join(cordon.uid for cordon in steps.cordons)
            same = self._prints(uids, "get", "nodes", "-o", _each("{.metadata.uid}"), "--", *nodes)
            yield _or_say(same, "these are not the nodes that the plan was made for")
        yield self._still_waiting()
        pods = ((step.namespace, step.pod, step.uid + step.source) for step in steps.evictions if not step.again)
        yield self._unchanged(pods, "a pod that the plan moves has gone, or has been replaced")
        needed = (
            *(s.target for s in steps.evictions),
            *(s.node for s in steps.seats),
            *(o.node for o in steps.openings),
        )
        yield from (self._no_fuller(node, 0, 0) for node in dict.fromkeys(needed))

    def _unchanged(self, pods: Iterable[tuple[str, str, str]], complaint: str) -> str:
        """Each pod is a namespace, a name, and its UID and node as one word."""
        by_namespace: dict[str, dict[str, str]] = {}
        for namespace, name, state in pods:
            by_namespace.setdefault(namespace, {})[name] = state
        fields = _each("{.metadata.uid}{.spec.nodeName}{.metadata.deletionTimestamp}")
        tests = [
            self._prints("".join(states.values()), "get", "pods", "-o", fields, "--", *states, namespace=namespace)
            for namespace, states in by_namespace.items()
        ]
        return _or_say(_all(*tests), complaint) if tests else ""

    def _still_waiting(self) -> str:
        pods = ((seat.namespace, seat.pod, seat.uid) for seat in self._steps.seats)
        return self._unchanged(pods, "a pod that the plan seats no longer waits")

    def _no_fuller(self, node: str, more_pods: int, more_gpus: int) -> str:
        """A shell cannot ask the scheduler's filters, so the node must hold no more than the plan expects."""
        fleet = self._fleet
        placements = fleet.nodes[node].placements
        most = [f"g<={sum(p.count for p in placements) + more_gpus}"]
        if fleet.snapshot.whole:
            most.append(f"p<={len(fleet.snapshot.nodes[node].pods) + more_pods}")
        resources = (name.replace(".", "\\.") for offer in fleet.nodes[node].offers for name in offer.supply.resources)
        limits = "".join(f"{{.spec.containers[*].resources.limits.{name}}} " for name in resources)
        where = f"--field-selector=spec.nodeName={node},{_UNFINISHED}"
        listed = self._kubectl("get", "pods", "-A", where, "-o", f"jsonpath={{range .items[*]}}p {limits}{{end}}")
        test = f'o=$({listed}) && echo "$o" | {quoted("awk", _WITHIN % "&&".join(most))}'
        return _or_say(test, f"{node} holds more than the plan expects")

    def _nodes_in_order(self, step: Eviction) -> str:
        steps = self._steps
        nodes = dict.fromkeys((step.target, step.source, *(seat.node for seat in steps.seats)))
        # A drained node may well be unready.
        for cordon in steps.cordons:
            nodes.pop(cordon.node, None)
        expected = "".join("True" + hold_value(self._run, node) * (node in steps.holds) for node in nodes)
        fields = _each(f"{_READY}{{.spec.unschedulable}}{_HELD_BY}")
        test = self._prints(expected, "get", "nodes", "-o", fields, "--", *nodes)
        return _or_say(test, f"one of {', '.join(nodes)} has gone, is closed, or is not held as planned")

    def _siblings(self, placement: Placement, fields: str, *selectors: str) -> str:
        owner = placement.movability.owner
        assert owner is not None
        own = f"?(@.metadata.ownerReferences[0].name=={json.dumps(owner.name)})"
        path = f"jsonpath={{range .items[{own}]}}{{.metadata.name}}/{{.metadata.uid}}/{fields} {{end}}"
        where = f"--field-selector={','.join((*selectors, _UNFINISHED))}"
        return self._kubectl("get", "pods", where, "-o", path, namespace=placement.namespace)

    def _move(self, step: Eviction, placement: Placement, room: str) -> str:
        """`$n` and `$u` are the name and UID of the pod to evict, and `$b` its owner's pods before that."""
        siblings = self._siblings(placement, f"{{.spec.nodeName}}/{{.metadata.deletionTimestamp}}{_READY}")
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "%s"}}
        request = quoted("printf", compact(body | {"deleteOptions": {"preconditions": {"uid": "%s"}}}))
        path = f'/api/v1/namespaces/{quote(step.namespace, safe="", errors="replace")}/pods/"$n"/eviction'
        evict = f'{request} "$n" "$u" | {self._kubectl("create", "-f", "-")} --raw {path}'
        # A budget takes a moment to count the last replacement.
        allowed = f"! {evict}'?dryRun=All' 2>&1 | grep -q 'disruption budget'"
        peer = 'echo "$b" | tr " " "\\n" | grep -v "/$u/" | grep -q /True$'
        # In mid-rollout its peers can have another owner, and so not be in the list.
        has_peer = step.counts_on_a_peer and self._ready[step.namespace, placement.movability.owner] > 1
        gone = 'case $o in */"$u"/*) false;; esac'
        done = _all(f"o=$({siblings})", self._replaced(step, placement), gone)
        moving = _all(
            _until(allowed, f"a disruption budget keeps {step.title}") if placement.movability.budgeted else "",
            self._still_waiting(),
            self._nodes_in_order(step),
            room,
            f"b=$({siblings})",
            _or_say(peer, f"no other replica of {step.title} is ready") if has_peer else "",
            lift_command(self._fleet.origin, [step.target]) if step.opens else "",
            evict,
            _until(done, f"{step.title} has no replacement that is Ready"),
            self._hold(step.target) if step.opens else "",
        )
        if not step.again:
            return _all(f"n={quoted(step.pod)}", f"u={quoted(step.uid)}", moving)
        # The replacement is known by its toleration. If it never came to this node, it found room elsewhere.
        tolerated = f'{{.spec.tolerations[?(@.key=="{HOLD}")].value}}'
        here = self._siblings(placement, tolerated, f"spec.nodeName={step.source}")
        pick = f'p=$(echo "$o" | tr " " "\\n" | grep -F /{hold_value(self._run, step.source)} | head -n 1)'
        return _all(
            f"o=$({here})", pick, "n=${p%%/*}", "u=${p#*/}", "u=${u%%/*}", f'{{ [ -z "$p" ] || {{ {moving}; }}; }}'
        )

    def _replaced(self, step: Eviction, placement: Placement) -> str:
        """Succeeds if a pod in `$o` is new and Ready. Gives a new one its toleration, once."""
        admit = ""
        if step.target in self._steps.holds:
            has_some = bool(placement.movability.need.constraints.tolerations)
            patch = toleration_patch([toleration(self._run, step.target)], has_some)
            call = self._kubectl("patch", *patch, namespace=step.namespace)
            admit = f'[ "${{t-}}" = "${{p%/*/*}}" ] || {{ {call} "pod/${{p%%/*}}" && t=${{p%/*/*}}; }}; '
        is_old = 'case $b in *"${p%/*/*}/"*) continue;; esac'
        each = f"{is_old}; {admit}case $p in */True) r=1;; esac"
        return f'{{ r=; for p in $(echo "$o"); do {each}; done; [ -n "$r" ]; }}'

    def _seat(self) -> Iterator[Command]:
        """A gang scheduler binds no rank until all can go, so all are let in before any is waited for."""
        pods = {waiting.pod.key: waiting.pod for waiting in self._fleet.pending}
        for seat in self._steps.seats:
            admit = tolerate(self._fleet.origin, pods[seat.namespace, seat.pod], [toleration(self._run, seat.node)])
            yield Command(admit, f"Let {seat.pod} onto {seat.node}")
        for seat in self._steps.seats:
            wait = self._kubectl("wait", "--for=condition=PodScheduled", f"pod/{seat.pod}", namespace=seat.namespace)
            yield Command(f"{wait} --timeout={_PATIENCE}s")

    def _lift(self) -> str:
        """Only this plan's holds, and only where they are. One node's failure does not leave the others held."""
        read = self._kubectl("get", "node", "--ignore-not-found", "-o", f"jsonpath={_HELD_BY}", "--")
        lift = f'{self._kubectl("taint", "nodes", "--")} "$n" {HOLD}:{EFFECT}-'
        each = f'o=$({read} "$n") && case $o in {self._run}.*) {lift};; esac || f=1'
        return f'{{ f=; for n in {quoted(*self._steps.holds)}; do {each}; done; [ -z "$f" ]; }}'
