"""What a gang still asks of the scheduler and of its queue."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from poolwatch.core.gangs.closeness import WHOLE_JOB, together
from poolwatch.core.model.cluster import Cluster
from poolwatch.core.model.constraints import DEFAULT_SCHEDULER
from poolwatch.core.model.jobs import Job, Ranks
from poolwatch.core.model.outcomes import Reason
from poolwatch.core.model.queues import Workload
from poolwatch.core.model.records import Group, Owner, Pod, Role, Together
from poolwatch.core.model.snapshot import pod_info
from poolwatch.core.scheduling import demand

_VOLCANO = "volcano"


def workload_of(cluster: Cluster, namespace: str, owners: Iterable[Owner]) -> Workload | None:
    """Kueue names the Workload of plain pods after their group, and has any other owned by its job."""
    for owner in owners:
        keys = cluster.workloads_of[namespace, owner.kind, owner.name]
        found = [cluster.workloads[key] for key in keys]
        if not found and owner.kind == "PodGroup" and (namespace, owner.name) in cluster.workloads:
            found = [cluster.workloads[namespace, owner.name]]
        if found:
            return max(found, key=lambda workload: (workload.active, workload.created_at or 0, workload.name))
    return None


def ranks_of(cluster: Cluster, role: Role, within: str | None, queue: str | None) -> Ranks:
    assert role.template is not None
    pod = replace(role.template, node=None, phase="Pending", terminating=False)
    wants = demand.waiting(cluster, pod)
    return Ranks(
        role.count,
        pod_info(pod),
        wants.resource if wants else "",
        wants.wanted if wants else 0,
        replace(role.together, level=within, group=WHOLE_JOB) if within else role.together,
        role.stage,
        queue,
        gates=pod.gates,
    )


def _waiting_roles(pods: Sequence[Pod], declared: Sequence[Role]) -> Iterator[tuple[Role, tuple[str, ...]]]:
    alike: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        if pod.node is None and not pod.finished and not pod.terminating:
            templates = tuple(ref.template or ref.claim for ref in pod.claims)
            key = (pod.need, templates, pod.volume_claims, pod.gates, together(pod.annotations))
            alike.setdefault(key, []).append(pod)
    for first, *others in alike.values():
        same = (r.together for r in declared if r.template and r.template.need.requests == first.need.requests)
        closeness = next(same, Together())
        closeness = together(first.annotations) if closeness == Together() else closeness
        yield Role(1 + len(others), first, closeness), tuple(pod.name for pod in (first, *others))


def job_of(
    cluster: Cluster,
    groups: Sequence[Group],
    workload: Workload | None,
    pods: Sequence[Pod],
    lacking: Sequence[Role],
    barrier: Reason | None,
) -> Job | None:
    """`groups` are the gang's own object and then the pod groups that it is in. None if no GPU is still asked for."""
    own = groups[0]
    roles = [*_waiting_roles(pods, own.roles), *((role, ()) for role in lacking if role.template and role.count)]
    within = next(filter(None, (group.within for group in groups)), None)
    queued = not workload.admitted if workload else own.in_kueue and own.suspended
    queue = (workload.queue if workload else own.queue) if queued else None
    ranks = tuple(replace(ranks_of(cluster, role, within, queue), names=names) for role, names in roles)
    if not any(each.resource for each in ranks):
        return None
    refused = (pod.unschedulable for pod in pods if not pod.node and pod.need.scheduler != DEFAULT_SCHEDULER)
    said = (workload and queued and workload.message, *(group.message for group in groups), *refused)
    capped = any(each.pod.need.scheduler == _VOLCANO for each in ranks) or own.suspended
    return Job(
        ranks=ranks,
        seated_on=tuple(pod.node for pod in pods if pod.node and pod.holds),
        minimum=max(filter(None, (group.minimum for group in groups)), default=None),
        made=sum(not pod.finished for pod in pods),
        volcano_queue=next((group.queue for group in groups if capped and group.queue and not group.in_kueue), None),
        workload=workload.key if workload else None,
        said=next((words for words in said if isinstance(words, str) and words), ""),
        barrier=barrier,
    )
