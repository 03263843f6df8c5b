"""GPU quotas: used against limit, and the demand that they block."""

from collections.abc import Iterable, Iterator, Sequence

from poolwatch.core import vendors
from poolwatch.core.cluster import Cluster
from poolwatch.core.constraints import Value
from poolwatch.core.demand import claims_of, gpu_class
from poolwatch.core.fleet import Gang, Quota
from poolwatch.core.quantity import describe
from poolwatch.core.records import Pod, Role

_CLASS_SUFFIX = ".deviceclass.resource.k8s.io/devices"


class Barrier(Value, frozen=True):
    """A quota that keeps pods from being created."""

    name: str
    text: str
    unblocked_at: int


def counts(quota_key: str) -> str:
    """The resource, as pools name it, that a quota key counts."""
    if quota_key.endswith(_CLASS_SUFFIX):
        return vendors.CLASS_RESOURCE + quota_key.removesuffix(_CLASS_SUFFIX)
    return quota_key.removeprefix("requests.")


def _charge(cluster: Cluster, quota_key: str, pod: Pod) -> int:
    resource = counts(quota_key)
    claimed = (request for claim in claims_of(cluster, pod) for request in claim.requests)
    by_claim = sum(r.count for r in claimed if vendors.CLASS_RESOURCE + r.device_class == resource)
    # A limit is at least its request. Kubernetes takes no quota on the limits of an extended resource.
    return by_claim + pod.need.of(resource.removeprefix("count/" if "/" in resource else "limits."))


def barrier(cluster: Cluster, namespace: str, lacking: Sequence[Role]) -> Barrier | None:
    for key in sorted(cluster.in_namespace["ResourceQuota", namespace]):
        quota = cluster.quotas[key]
        # Scopes are not evaluated, so such a quota may not apply to these pods at all.
        limits = () if quota.scoped else quota.limits
        for limit in sorted(limits, key=lambda limit: not _is_gpu(cluster, limit.resource)):
            charges = [(r.count, _charge(cluster, limit.resource, r.template)) for r in lacking if r.template]
            each = max((charge for _, charge in charges), default=0)
            if each and limit.used is not None:
                enough = limit.used + sum(count * charge for count, charge in charges)
                if enough <= limit.hard:
                    continue
                left, hard, needed, total = (
                    str(n) if _is_gpu(cluster, limit.resource) else describe(limit.resource, n)
                    for n in (max(0, limit.hard - limit.used), limit.hard, each, enough)
                )
                text = (
                    f"quota {quota.name} has {left} of {hard} left and each pod needs {needed}; "
                    f"{limit.resource}={total} would admit all"
                )
                return Barrier(f"ResourceQuota/{quota.name}/{limit.resource}", text, enough)
    return None


def _is_gpu(cluster: Cluster, quota_key: str) -> bool:
    resource = counts(quota_key)
    if resource.startswith(vendors.CLASS_RESOURCE):
        return gpu_class(cluster, resource.removeprefix(vendors.CLASS_RESOURCE)) is not None
    return vendors.is_plugin_resource(resource, cluster.rules.gpu_resources)


def gpu_quotas(cluster: Cluster, gangs: Iterable[Gang]) -> Iterator[Quota]:
    held_up: dict[tuple[str, str], list[Gang]] = {}
    for gang in gangs:
        if gang.barrier:
            namespace = gang.namespace if gang.state == "blocked" else ""
            held_up.setdefault((namespace, gang.barrier), []).append(gang)
    for kind, table in (("ResourceQuota", cluster.quotas), ("ClusterQueue", cluster.cluster_queues)):
        for key in sorted(table):
            record = table[key]
            for limit in record.limits:
                if not _is_gpu(cluster, limit.resource):
                    continue
                name = f"{kind}/{record.name}" + (f"/{limit.resource}" if record.namespace else "")
                blocked = held_up.get((record.namespace, name), [])
                demand = sum(gang.unmet for gang in blocked)
                enough = None if limit.used is None or not demand else limit.used + demand
                yield Quota(
                    namespace=record.namespace or None,
                    name=record.name,
                    kind=kind,
                    resource=limit.resource,
                    flavor=limit.flavor,
                    hard=limit.hard,
                    used=limit.used,
                    scoped=record.scoped,
                    blocked=demand,
                    blocked_gangs=tuple(gang.title for gang in blocked),
                    unblocked_at=enough if enough and enough > limit.hard else None,
                    waiting_workloads=record.waiting,
                )
