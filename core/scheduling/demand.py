"""What a pod asks for, once its claims and volumes are taken into account."""

from functools import lru_cache

from msgspec.structs import replace

from poolwatch.core.model import vendors
from poolwatch.core.model.cluster import Cluster, is_openrl
from poolwatch.core.model.constraints import NODE_NAME, Need, Requirement, selects
from poolwatch.core.model.fleet import Waiting
from poolwatch.core.model.records import Claim, DeviceRequest, Pod
from poolwatch.core.model.vendors import CLASS_RESOURCE


@lru_cache(maxsize=8192)
def plugin_asks(need: Need, extra: tuple[str, ...]) -> tuple[tuple[str, int], ...]:
    return tuple((name, n) for name, n in need.requests if n and vendors.is_plugin_resource(name, extra))


@lru_cache(maxsize=8192)
def _asks_by_class(need: Need) -> tuple[DeviceRequest, ...]:
    asks = ((name, n) for name, n in need.requests if n and name.startswith(CLASS_RESOURCE))
    return tuple(DeviceRequest(name.removeprefix(CLASS_RESOURCE), count) for name, count in asks)


def may_want_gpus(pod: Pod, extra: tuple[str, ...]) -> bool:
    """Decided from the pod alone, so that it does not change under an index."""
    return bool(pod.claims or plugin_asks(pod.need, extra) or _asks_by_class(pod.need))


def may_hold_gpus(cluster: Cluster, pod: Pod) -> bool:
    return may_want_gpus(pod, cluster.rules.gpu_resources) or is_openrl(pod.owner)


def claims_of(cluster: Cluster, pod: Pod) -> list[Claim]:
    found = (
        cluster.claims.get((pod.namespace, ref.claim or ""))
        or cluster.templates.get((pod.namespace, ref.template or ""))
        for ref in pod.claims
    )
    return list({claim.key: claim for claim in found if claim}.values())


def gpu_class(cluster: Cluster, name: str) -> tuple[str, bool] | None:
    """The resource that a DeviceClass draws on and whether that is all it selects; None if not a GPU."""
    if name in vendors.DEVICE_CLASSES:
        return CLASS_RESOURCE + name, True
    declared = cluster.classes.get(("", name))
    text = declared.expressions if declared else name
    for driver in vendors.DRIVERS:
        if driver in text:
            return vendors.class_resource(driver, "partition" if "mig" in text else "gpu"), False
    return None


def _device_asks(cluster: Cluster, pod: Pod) -> tuple[dict[str, int], int, list[str], list[str]]:
    """GPUs asked for by class, how many are allocated already, the nodes those are on, and doubts."""
    asks: dict[str, int] = {}
    allocated = 0
    nodes, doubts = [], []
    claims = claims_of(cluster, pod)
    if len(claims) < len(pod.claims):
        doubts.append("a ResourceClaim that is not known")
    requests = [] if any(ref.replaces for ref in pod.claims) else list(_asks_by_class(pod.need))
    for claim in claims:
        if claim.devices is None:
            requests += claim.requests
            continue
        if claim.node:
            nodes.append(claim.node)
        if claim.devices:
            classes = filter(None, (gpu_class(cluster, request.device_class) for request in claim.requests))
            resource, _ = next(classes, (CLASS_RESOURCE + claim.devices[0].partition("/")[0], True))
            asks[resource] = asks.get(resource, 0) + len(claim.devices)
            allocated += len(claim.devices)
    for request in requests:
        found = gpu_class(cluster, request.device_class)
        if found:
            asks[found[0]] = asks.get(found[0], 0) + request.count
        if found is None or not found[1] or request.unevaluated:
            doubts.append(f"device selectors of class {request.device_class}")
    return asks, allocated, nodes, doubts


def gpus_asked(cluster: Cluster, pod: Pod) -> int:
    plugin = sum(count for _, count in plugin_asks(pod.need, cluster.rules.gpu_resources))
    if any(ref.replaces for ref in pod.claims):
        return plugin or sum(request.count for request in _asks_by_class(pod.need))
    return plugin + sum(_device_asks(cluster, pod)[0].values())


def wants_only_other_devices(cluster: Cluster, pod: Pod) -> bool:
    """Whether all its claims are known, and are for such things as network cards."""
    return bool(pod.claims) and len(claims_of(cluster, pod)) == len(pod.claims) and not gpus_asked(cluster, pod)


def resolved_need(cluster: Cluster, pod: Pod) -> Need:
    """The pod's need, with what its volumes and other pods' anti-affinity add."""
    if not pod.volume_claims and not cluster.anti_affinity_terms and not pod.claims:
        return pod.need
    affinity, doubts = [], []
    for name in pod.volume_claims:
        claim = cluster.volume_claims.get((pod.namespace, name))
        volume = cluster.volumes.get(("", claim.volume or "")) if claim else None
        if volume is None:
            doubts.append("a volume that is not bound or not known")
        elif volume.affinity:
            affinity.append(volume.affinity)
    for term in cluster.anti_affinity_terms:
        if (term.namespaces is None or pod.namespace in term.namespaces) and selects(term.selector, pod.labels):
            doubts.append("pod anti-affinity")
    for request in (request for claim in claims_of(cluster, pod) for request in claim.requests):
        found = gpu_class(cluster, request.device_class)
        if found is None or not found[1] or request.unevaluated:
            doubts.append(f"device selectors of class {request.device_class}")
    return _narrowed(pod.need, tuple(affinity), tuple(doubts))


@lru_cache(maxsize=8192)
def _narrowed(need: Need, affinity: tuple[tuple[tuple[Requirement, ...], ...], ...], doubts: tuple[str, ...]) -> Need:
    own = need.constraints
    unevaluated = tuple(dict.fromkeys(own.unevaluated + doubts))
    return replace(need, constraints=replace(own, affinity=own.affinity + affinity, unevaluated=unevaluated))


def waiting(cluster: Cluster, pod: Pod) -> Waiting | None:
    if pod.node is not None or pod.finished or pod.terminating:
        return None
    by_class, allocated, nodes, doubts = _device_asks(cluster, pod)
    plugin = () if any(ref.replaces for ref in pod.claims) else plugin_asks(pod.need, cluster.rules.gpu_resources)
    asks = [*by_class.items(), *plugin]
    if not asks:
        return None
    if len(asks) > 1 and by_class:
        doubts.append("GPUs of several kinds")
    pinned = tuple(((Requirement(NODE_NAME, "In", (node,)),),) for node in nodes)
    need = _narrowed(resolved_need(cluster, pod), pinned, tuple(doubts))
    resource, count = asks[0]
    return Waiting(pod, cluster.workload_of(pod), resource, count, max(0, count - allocated), need)
