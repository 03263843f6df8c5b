"""Judge one gang by its containers."""

from collections.abc import Sequence

from poolwatch.core import pod_health
from poolwatch.core.cluster import Cluster
from poolwatch.core.constraints import Value
from poolwatch.core.conventions import COMPLETION_INDEX, Convention
from poolwatch.core.demand import gpus_asked
from poolwatch.core.fleet import Gang, Holdup, Rank
from poolwatch.core.quotas import Barrier, barrier
from poolwatch.core.records import Group, Pod, Role
from poolwatch.core.words import counted, some

# A declared size can be absurd; beyond this, ranks with no pod are counted and not listed.
_MOST_LISTED = 256


class Declared(Value, frozen=True):
    """What a gang's objects say of it. `names` lists pods that must exist."""

    kind: str
    group: Group
    expected: int | None
    names: tuple[str, ...] = ()


def judge(cluster: Cluster, convention: Convention, declared: Declared, pods: Sequence[Pod]) -> Gang:
    group, expected = declared.group, declared.expected
    members = _members(convention, pods, expected)
    holdups = {name: _holdups(cluster, name, pod) for name, pod in members.items()}
    holding = {pod.name: gpus_asked(cluster, pod) for pod in pods if pod.holds}
    ranks = [
        Rank(name, _rank_state(pod, holdups[name]), pod, holding.get(pod.name, 0), _leads(convention, pod))
        for name, pod in members.items()
    ]
    if expected is not None and group.minimum == expected:
        expected = max(expected, len(ranks))  # The object gives only a minimum.
    missing = _missing(group, expected, ranks)
    absent = _absent_names(declared, convention, members, missing)
    lacking = _lacking_roles(cluster, group.roles, pods, missing)
    blocked_by = barrier(cluster, group.namespace, lacking) if missing else None
    # A launcher or a head that runs beside GPU workers wastes no GPU by waiting.
    workers = [rank for rank in ranks if rank.pod and gpus_asked(cluster, rank.pod)] or ranks
    has_lead = not convention.lead or any(rank.lead for rank in ranks)
    quorum = has_lead and _has_quorum(group, ranks)
    active = any(not pod.finished for pod in pods)
    state, note = _state(group, ranks, workers, missing, blocked_by, active, quorum)

    waiting_on = [holdup for found in holdups.values() for holdup in found]
    waiting_on.sort(key=lambda holdup: not holdup.failing)
    if declared.names:
        waiting_on += [Holdup(name, None, "no such pod") for name in absent]
    elif missing:
        which = f" ({some(absent)})" if absent and absent[0] != "?" else ""
        waiting_on.append(Holdup(None, None, note or f"no pod for {counted(missing, 'rank')}{which}"))
    over = state in ("invalid", "finished", "lingering")
    unready = [rank.pod for rank in ranks if rank.pod and rank.state not in ("ready", "done")]
    since = [pod.unready_since or pod.created_at for pod in unready] or [group.created_at]
    if state == "lingering":
        since = [rank.pod.finished_at for rank in ranks if rank.lead and rank.pod]
    return Gang(
        namespace=group.namespace,
        kind=declared.kind,
        name=group.name,
        state=state,
        expected=expected,
        ready=sum(rank.state == "ready" for rank in ranks),
        held=sum(holding.values()),
        minimum=group.minimum,
        maximum=group.maximum,
        ranks=(*ranks, *(() if over else (Rank(name, "missing") for name in absent))),
        waiting_on=() if over else tuple(waiting_on),
        note=note,
        hopeless=over or any(pod.phase == "Failed" and pod.owner is None for pod in unready),
        waiting_since=None if state == "ready" else min(filter(None, since), default=None),
        deadline_at=group.deadline_at,
        unmet=0 if over else sum(r.count * gpus_asked(cluster, r.template) for r in lacking if r.template),
        barrier=_barrier_name(cluster, group, state, blocked_by),
        unblocked_at=blocked_by.unblocked_at if blocked_by and state == "blocked" else None,
    )


def _leads(convention: Convention, pod: Pod) -> bool:
    return bool(convention.lead) and all((pod.mark(key) or "").lower() == v for key, v in convention.lead)


def _rank_name(convention: Convention, pod: Pod) -> str | None:
    values = [pod.mark(key) for key in convention.rank_keys]
    if values and values[-1]:
        return "/".join(filter(None, values))
    return convention.lead[0][1] if _leads(convention, pod) else None


def _members(convention: Convention, pods: Sequence[Pod], expected: int | None) -> dict[str, Pod]:
    """The newest pod of each rank."""
    ranked: dict[str, Pod] = {}
    unranked = []
    for pod in sorted(pods, key=lambda p: (p.created_at or 0, not p.finished, not p.terminating, p.name)):
        if name := _rank_name(convention, pod):
            ranked[name] = pod
        else:
            unranked.append(pod)
    # Where pods carry no rank, a failed or departing one counts until another has taken its place.
    current = [pod for pod in unranked if pod.phase != "Failed" and not pod.terminating]
    others = [pod for pod in reversed(unranked) if pod.phase == "Failed" or pod.terminating]
    active = sum(not pod.finished for pod in current)
    if expected is not None:
        others = others[: max(0, expected - len(ranked) - len(current))]
    elif active:
        others = [pod for pod in others if pod.owner is None]
    ranked.update((pod.name, pod) for pod in current + others)
    return {name: ranked[name] for name in sorted(ranked, key=lambda n: (n.rstrip("0123456789"), len(n), n))}


def _holdups(cluster: Cluster, rank: str, pod: Pod) -> list[Holdup]:
    claims = (cluster.volume_claims.get((pod.namespace, name)) for name in pod.volume_claims)
    unbound = next((claim.name for claim in claims if claim and claim.volume is None), None)
    label = None if rank == pod.name else rank
    return [Holdup(h.pod, h.container, h.reason, label, h.failing) for h in pod_health.holdups(pod, unbound)]


def _rank_state(pod: Pod, holdups: Sequence[Holdup]) -> str:
    if pod.phase == "Succeeded":
        return "done"
    if not holdups:
        return "ready"
    if any(holdup.failing for holdup in holdups):
        return "failing"
    return "no seat" if pod.node is None and (pod.unschedulable is not None or pod.gates) else "starting"


def _missing(group: Group, expected: int | None, ranks: Sequence[Rank]) -> int:
    if expected is None:
        return 0
    done = sum(rank.state == "done" for rank in ranks)
    if group.remaining is None:
        return max(0, expected - len(ranks))
    # A Job keeps starting pods until its completions are met, and its status can lag behind its pods.
    to_come = group.remaining - max(0, done - group.succeeded)
    return max(0, min(expected, to_come) - (len(ranks) - done))


def _absent_names(declared: Declared, convention: Convention, members: dict[str, Pod], missing: int) -> list[str]:
    if declared.names:
        return [name for name in declared.names if name not in members]
    count = min(missing, _MOST_LISTED)
    numbered = declared.group.indexed or convention.part_key or convention.lead == ((COMPLETION_INDEX, "0"),)
    if numbered and len(convention.rank_keys) == 1:
        return [str(index) for index in range(len(members) + count) if str(index) not in members][:count]
    return ["?"] * count


def _lacking_roles(cluster: Cluster, roles: Sequence[Role], pods: Sequence[Pod], missing: int) -> list[Role]:
    """The pods that are still to be made. Where only some exist, the others are taken to be GPU workers."""
    lacking = []
    for role in sorted(roles, key=lambda role: -(gpus_asked(cluster, role.template) if role.template else 0)):
        if count := min(missing, role.count):
            lacking.append(Role(count, role.template or next(iter(pods), None)))
            missing -= count
    return lacking


def _has_quorum(group: Group, ranks: Sequence[Rank]) -> bool:
    enough = group.minimum is not None and sum(rank.state == "ready" for rank in ranks) >= max(1, group.minimum)
    return enough and all(rank.state == "ready" for rank in ranks if rank.lead)


def _state(
    group: Group,
    ranks: Sequence[Rank],
    workers: Sequence[Rank],
    missing: int,
    blocked_by: Barrier | None,
    active: bool,
    quorum: bool,
) -> tuple[str, str | None]:
    states = [rank.state for rank in ranks]
    pods = [rank.pod for rank in workers if rank.pod]
    bound = [pod for pod in pods if pod.holds]
    if group.invalid:
        return "invalid", group.invalid
    if not active and (group.outcome or (states and set(states) == {"done"} and not missing)):
        return "finished", group.outcome or "succeeded"
    lead_over = any(r.lead and r.pod and r.pod.finished and (r.state == "done" or group.outcome) for r in ranks)
    if lead_over and bound:
        return "lingering", "the lead has finished, and the others cannot work without it"
    if not bound:
        if group.suspended:
            return "queued", f"waits in queue {group.queue}" if group.queue else "suspended"
        if pods and not blocked_by and all(rank.state == "no seat" for rank in workers):
            return "queued", "gated" if all(pod.gates for pod in pods) else "no rank has a seat yet"
    if blocked_by:
        return "blocked", blocked_by.text
    if bound and "no seat" in states:
        return "partial", None
    if "failing" in states:
        return "failing", None
    if quorum:
        return "ready", None
    return "ready" if states and not missing and set(states) <= {"ready", "done"} else "starting", None


def _barrier_name(cluster: Cluster, group: Group, state: str, blocked_by: Barrier | None) -> str | None:
    if state == "blocked" and blocked_by:
        return blocked_by.name
    queue = cluster.local_queues.get((group.namespace, group.queue or ""))
    return f"ClusterQueue/{queue.cluster_queue}" if state == "queued" and queue else None
