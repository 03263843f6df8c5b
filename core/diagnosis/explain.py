"""The full answer for one pod: its verdict, the nearest nodes, and what to do."""

import heapq
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.diagnosis import verdicts
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.verdicts import Obstacles
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.gangs import quotas
from poolwatch.core.model.constraints import NODE_NAME, Constraints, Need, Toleration
from poolwatch.core.model.fleet import Fleet, Quota, Waiting
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.model.quantity import describe
from poolwatch.core.model.records import Pod
from poolwatch.core.model.verdicts import Verdict, VerdictKind
from poolwatch.core.planning.planner import PoolPlanner
from poolwatch.core.planning.steering import Command
from poolwatch.core.wording.kubectl import compact, kubectl, quoted, tolerate
from poolwatch.core.words import counted, near_names

_NEAREST = 5
_HAS_TEMPLATE = ("Deployment", "StatefulSet", "ReplicaSet")
# Units of a request, each with its suffix and the count from which a fraction of it is not worth keeping.
_STEPS = {"cpu": ((1000, "", 10), (1, "m", 1)), "memory": ((2**30, "Gi", 1), (2**20, "Mi", 1))}


class Explanation(Struct, frozen=True):
    waiting: Waiting
    verdict: Verdict
    nearest: tuple[Obstacles, ...]
    advice: str
    commands: tuple[Command, ...] = ()


class Fit(Struct, frozen=True):
    """Whether a job that has not been submitted would start."""

    best: Explanation
    by_pool: tuple[tuple[str, Verdict], ...]
    # The namespace's quotas that the job would go over, by pool: each quota counts one way of asking for GPUs.
    over_quota: Mapping[str, tuple[Quota, ...]]
    # Whether any GPU quota is known in its namespace. A mistyped namespace has none.
    has_quota: bool

    @property
    def tolerated(self) -> tuple[str, ...]:
        """The taints of the nearest node, which the job is taken to tolerate."""
        node = self.best.nearest[0].state.host.node if self.best.nearest else None
        assumed = self.best.waiting.need.constraints.untolerated
        return tuple(str(taint) for taint in node.taints if taint.blocks and not assumed((taint,))) if node else ()

    @property
    def exceeded(self) -> tuple[Quota, ...]:
        return self.over_quota[self.best.verdict.pool or ""]


def find_waiting(fleet: Fleet, namespace: str | None, name: str) -> Waiting:
    found = [w for w in fleet.pending if w.pod.name == name and namespace in (None, w.pod.namespace)]
    if len(found) == 1:
        return found[0]
    title = f"{namespace}/{name}" if namespace else name
    for placement in () if found else fleet.placements():
        if placement.pod == name and namespace in (None, placement.namespace):
            held = counted(placement.count, placement.unit)
            raise PoolwatchError(f"{placement.holder} is not waiting: it holds {held} on {placement.node}")
    near = near_names(title, ("/".join(waiting.pod.key) for waiting in fleet.pending))
    raise PoolwatchError(
        f"{'Several waiting GPU pods are' if found else 'No waiting GPU pod is'} named {title}. {near}"
    )


def explain(fleet: Fleet, analyst: Analyst, waiting: Waiting) -> Explanation:
    return _explain(fleet, analyst.planners(fleet), waiting)


def _explain(fleet: Fleet, planners: list[PoolPlanner], waiting: Waiting) -> Explanation:
    verdict = verdicts.verdict_for(fleet, waiting, planners)
    pools = verdicts.usable(waiting, planners) or verdicts.offering(waiting, planners)
    # Where holders are hidden, no shortfall is known.
    known = (planner for planner in pools if planner.pool.free is not None)
    found = (verdicts.obstacles(waiting, state, offer) for planner in known for state, offer in planner.offers)

    def distance(o: Obstacles) -> tuple[object, ...]:
        too_small = o.offer.total < waiting.count
        telling = o.kinds == [verdict.verdict] and o.offer.open
        taints = len(o.state.host.node.taints) if o.state.host.node else 0
        blocked = bool(o.unmet or o.taints or o.closed)
        if not o.kinds:
            # The roomiest first, which is the one that the verdict names.
            return False, not o.offer.open, -o.offer.room, o.state.name
        return True, too_small, not telling, blocked, o.gpus, len(o.kinds), o.shortfall(waiting), taints, o.state.name

    nearest = tuple(heapq.nsmallest(_NEAREST, found, key=distance))
    return Explanation(waiting, verdict, nearest, *_remedy(fleet, waiting, verdict, nearest))


def _remedy(
    fleet: Fleet, waiting: Waiting, verdict: Verdict, nearest: tuple[Obstacles, ...]
) -> tuple[str, tuple[Command, ...]]:
    origin, pod = fleet.origin, waiting.pod
    events = Command(kubectl(origin, "describe", f"pod/{pod.name}", namespace=pod.namespace))
    plan = Command(quoted("poolwatch", "plan", *origin.source_flags, f"{pod.namespace}/{pod.name}"))
    first = nearest[0] if nearest and nearest[0].kinds == [verdict.verdict] else None
    match verdict.verdict:
        case VerdictKind.GATED if any(gate.startswith("kueue.") for gate in pod.gates):
            queue = kubectl(origin, "get", "workloads.kueue.x-k8s.io", namespace=pod.namespace)
            return "Kueue has not admitted it yet. See its place in the queue.", (Command(queue),)
        case VerdictKind.GATED:
            patch = compact([{"op": "remove", "path": "/spec/schedulingGates"}])
            lift = kubectl(origin, "patch", f"pod/{pod.name}", "--type=json", "-p", patch, namespace=pod.namespace)
            return "Whatever set the gate should lift it. To overrule that:", (Command(lift),)
        case VerdictKind.FITS:
            return "It should be bound shortly. If it is not, see what the scheduler says.", (events,)
        case VerdictKind.UNKNOWN:
            return "Only the scheduler knows; its words are the best guide.", (events,)
        case VerdictKind.TOO_LARGE:
            nodes = kubectl(origin, "get", "nodes", "-o", "custom-columns=:.metadata.name,:.status.allocatable")
            return "Ask for fewer GPUs in each pod, or add a larger node.", (Command(nodes),)
        case VerdictKind.SELECTOR:
            return _for_selector(fleet, waiting, first)
        case VerdictKind.TAINT if first:
            wanted = [{"key": t.key, "operator": "Equal", "value": t.value, "effect": t.effect} for t in first.taints]
            advice = "If it may use these reserved nodes, let it tolerate the taint, and its template too."
            return advice, (Command(tolerate(origin, pod, wanted)),)
        case VerdictKind.CPU_MEMORY if first:
            return _for_shortfall(fleet, waiting, first, (plan,) if verdict.moves else ())
        case VerdictKind.FRAGMENTATION:
            return "Moving smaller pods would make room. The plan gives each step.", (plan,)
        case VerdictKind.STUCK:
            return "The pods in the way cannot be moved. The plan names them and their pins.", (plan,)
    return _for_capacity(fleet, verdict, nearest)


def _for_selector(fleet: Fleet, waiting: Waiting, first: Obstacles | None) -> tuple[str, tuple[Command, ...]]:
    origin, labels = fleet.origin, first.state.host.node.labels if first and first.state.host.node else {}
    if first and all(r.operator == "In" and r.values and r.key not in (*labels, NODE_NAME) for r in first.unmet):
        product = first.offer.supply.pool.partition("/")[0]
        values = {r.key: product if product in r.values else r.values[0] for r in first.unmet}
        label = kubectl(origin, "label", f"node/{first.state.name}", "--", *(f"{k}={v}" for k, v in values.items()))
        if first.offer.supply.unlabelled_as and list(values.values()) == [product]:
            return f"{first.state.name} is the right hardware and lacks the label. Nothing needs to move.", (
                Command(label),
            )
        return f"Change the pod's selector or, if it is true of {first.state.name}, add the label.", (Command(label),)
    affinity = waiting.need.constraints.affinity
    keys = sorted({r.key for alternatives in affinity for terms in alternatives for r in terms} - {NODE_NAME})
    listing = kubectl(origin, "get", "nodes", *(f"--label-columns={key}" for key in keys))
    return "Change the selector and recreate the pod. This shows the values that nodes have:", (Command(listing),)


def _for_shortfall(
    fleet: Fleet, waiting: Waiting, first: Obstacles, otherwise: tuple[Command, ...]
) -> tuple[str, tuple[Command, ...]]:
    origin, name = fleet.origin, first.state.name
    left = {resource: waiting.need.of(resource) - count for resource, count in first.short}
    lower = {resource: found for resource, count in left.items() if (found := _rounded_down(resource, count))}
    users = Command(kubectl(origin, "describe", f"node/{name}"), f"See what takes up {name}")
    alternative = tuple(Command(command.text, "Or move other pods") for command in otherwise)
    if len(lower) < len(left):
        return f"Other pods have used up {name}. Free some of it.", (users, *alternative)
    amounts = " and ".join(describe(resource, count) for resource, (count, _) in lower.items())
    advice = f"It would fit on {name} if it asked for {amounts}."
    if waiting.workload.partition("/")[0] in _HAS_TEMPLATE and len(waiting.pod.containers) == 1:
        requests = ",".join(f"{resource}={quantity}" for resource, (_, quantity) in lower.items())
        words = ("set", "resources", waiting.workload.lower(), f"--requests={requests}")
        return advice, (Command(kubectl(origin, *words, namespace=waiting.pod.namespace)), *alternative)
    return advice, (users, *alternative)


def _rounded_down(resource: str, count: int) -> tuple[int, str] | None:
    """A request that fits in `count`, as a number and as a manifest would spell it."""
    for step, suffix, least in _STEPS.get(resource, ()):
        if count >= step and (count >= step * least or not count % step):
            return count - count % step, f"{count // step}{suffix}"
    return None


def _for_capacity(fleet: Fleet, verdict: Verdict, nearest: tuple[Obstacles, ...]) -> tuple[str, tuple[Command, ...]]:
    pool = next((pool for pool in fleet.pools if pool.name == verdict.pool), None)
    for state in pool.nodes if pool and nearest else ():
        if state.host.closures == (Fault(FaultKind.CORDONED),) and any(
            offer.room == offer.total for offer in state.offers
        ):
            uncordon = Command(kubectl(fleet.origin, "uncordon", f"node/{state.name}"))
            return f"Wait for GPUs or add some. {state.name} is idle but cordoned; if it is fit for work:", (uncordon,)
    holders = quoted("poolwatch", "snapshot", *fleet.origin.source_flags, "--view", "placements")
    return "Wait for GPUs to be released, or add some. This shows who holds them:", (Command(holders),)


def would_fit(
    fleet: Fleet,
    analyst: Analyst,
    gpus: int,
    requests: dict[str, int] | None = None,
    pool: str | None = None,
    namespace: str | None = None,
) -> Fit:
    """The job is taken to tolerate the taints that are routine in each pool."""
    planners = analyst.planners(fleet)
    whole = [planner for planner in planners if planner.pool.unit == "gpu"]
    chosen = [analyst.planner(fleet, pool)] if pool else whole or planners
    if not chosen:
        raise PoolwatchError("There is no GPU pool to try the job in")
    answers = [_explain(fleet, [planner], _imagined(planner, gpus, requests or {}, namespace)) for planner in chosen]
    exceeded = [tuple(_exceeded(fleet, answer.waiting)) for answer in answers]
    order = (
        VerdictKind.FITS,
        VerdictKind.FRAGMENTATION,
        VerdictKind.UNKNOWN,
        VerdictKind.CPU_MEMORY,
        VerdictKind.TAINT,
        VerdictKind.SELECTOR,
        VerdictKind.STUCK,
        VerdictKind.CAPACITY,
        VerdictKind.TOO_LARGE,
    )
    ranks = [
        (order.index(a.verdict.verdict), bool(e), a.verdict.moves or 0) for a, e in zip(answers, exceeded, strict=True)
    ]
    index = ranks.index(min(ranks))
    best, name = answers[index], chosen[index].pool.name
    plan = quoted("poolwatch", "plan", *fleet.origin.source_flags, f"--pool={name}", f"--size={gpus}")
    moves_matter = best.verdict.verdict in (VerdictKind.FRAGMENTATION, VerdictKind.STUCK)
    best = replace(
        best,
        verdict=replace(best.verdict, pool=name),
        advice="" if best.verdict.verdict in (VerdictKind.FITS, VerdictKind.UNKNOWN) else best.advice,
        commands=(Command(plan),)
        if moves_matter
        else best.commands
        if best.verdict.verdict == VerdictKind.CAPACITY
        else (),
    )
    names = [planner.pool.name for planner in chosen]
    by_pool = tuple(zip(names, (answer.verdict for answer in answers), strict=True))
    has_quota = any(namespace and quota.namespace == namespace for quota in fleet.quotas)
    return Fit(best, by_pool, dict(zip(names, exceeded, strict=True)), has_quota)


def _imagined(planner: PoolPlanner, gpus: int, requests: dict[str, int], namespace: str | None) -> Waiting:
    nodes = (state.host.node for state, offer in planner.offers if offer.open and state.host.node)
    keys = sorted({taint.key for node in nodes for taint in node.taints})
    constraints = Constraints(tolerations=tuple(Toleration(key, "Exists") for key in keys))
    need = Need(tuple(sorted({**requests, "pods": 1}.items())), constraints)
    resource = planner.pool.resources[0]
    pod = Pod(name=f"a job of {counted(gpus, planner.pool.unit)}", namespace=namespace or "", need=need)
    return Waiting(pod, "", resource, gpus, gpus, need)


def _exceeded(fleet: Fleet, waiting: Waiting) -> Iterator[Quota]:
    for quota in fleet.quotas:
        applies = quota.namespace == waiting.pod.namespace and not quota.scoped
        if applies and quotas.counts(quota.resource) == waiting.resource:
            if (quota.used or 0) + waiting.count > quota.hard:
                yield quota
