"""The scheduler's view, to and from its stored form."""

from collections.abc import Sequence
from typing import Any, get_args

from msgspec.structs import fields, replace

from poolwatch.backends.storage.formats import bodies, loading, outcomes, storing
from poolwatch.backends.storage.formats import scheduling_bodies as stored_as
from poolwatch.backends.storage.formats.fields import each_loaded, each_stored, loaded, mirrored, stored
from poolwatch.core.inventory.parts import FleetParts
from poolwatch.core.model.constraints import Need
from poolwatch.core.model.dra import DevicePool
from poolwatch.core.model.fleet import Host
from poolwatch.core.model.jobs import Job, Ranks
from poolwatch.core.model.records import ClaimRef, Together
from poolwatch.core.model.sharing import Sharing
from poolwatch.core.model.snapshot import NodeInfo, PodInfo, Snapshot, pod_info

# The class of the records in each table.
RECORDS: dict[str, Any] = {
    field.name: get_args(field.type)[1]
    for field in fields(Snapshot)
    if field.name in stored_as.Tables.__struct_fields__
}


def store_scheduling(snapshot: Snapshot, parts: FleetParts) -> stored_as.Scheduling:
    labels: dict[tuple[tuple[str, str], ...], int] = {}
    needs: dict[Need, int] = {}
    hosted = {host.name for host in parts.hosts if host.node}

    def pod(info: PodInfo) -> stored_as.PodInfo:
        return stored(
            stored_as.PodInfo,
            info,
            labels=labels.setdefault(tuple(info.labels.items()), len(labels)),
            need=needs.setdefault(info.need, len(needs)),
            claims=each_stored(bodies.ClaimRef, info.claims),
            sharing=info.sharing and mirrored(info.sharing, stored_as.Sharing),
        )

    def node(name: str, info: NodeInfo) -> stored_as.NodeInfo:
        whole = name if name in hosted else storing.node(info.node)
        faults = tuple(map(outcomes.store_fault, info.faults))
        return stored(
            stored_as.NodeInfo,
            info,
            node=whole,
            pods=tuple(map(pod, info.pods)),
            faults=faults,
            cautions=tuple(map(outcomes.store_fault, info.cautions)),
        )

    def job(whole: Job) -> stored_as.Job:
        ranks = tuple(
            stored(stored_as.Ranks, r, pod=pod(r.pod), together=stored(stored_as.Together, r.together))
            for r in whole.ranks
        )
        return stored(stored_as.Job, whole, ranks=ranks, barrier=whole.barrier and outcomes.store_reason(whole.barrier))

    return stored_as.Scheduling(
        jobs={position: job(gang.job) for position, gang in enumerate(parts.gangs) if gang.job},
        nodes=tuple(node(*entry) for entry in snapshot.nodes.items()),
        nominated=tuple(map(pod, snapshot.nominated)),
        pending=tuple(pod(pod_info(waiting.pod)) for waiting in parts.pending),
        annotations={n: waiting.pod.annotations for n, waiting in enumerate(parts.pending) if waiting.pod.sharing},
        labels=tuple(map(dict, labels)),
        needs=mirrored(tuple(needs), tuple[stored_as.Need, ...]),
        listed=tuple(sorted(snapshot.listed)),
        gpu_resources=snapshot.gpu_resources,
        device_pools=mirrored(snapshot.device_pools, dict[str, stored_as.DevicePool]),
        tables=mirrored({name: tuple(getattr(snapshot, name).values()) for name in RECORDS}, stored_as.Tables),
    )


def with_scheduling(parts: FleetParts, body: stored_as.Scheduling) -> FleetParts:
    needs = mirrored(body.needs, tuple[Need, ...])

    def pod(info: stored_as.PodInfo) -> PodInfo:
        claims = each_loaded(ClaimRef, info.claims)
        return loaded(
            PodInfo,
            info,
            labels=body.labels[info.labels],
            need=needs[info.need],
            claims=claims,
            sharing=info.sharing and mirrored(info.sharing, Sharing),
        )

    def job(whole: stored_as.Job) -> Job:
        ranks = tuple(loaded(Ranks, r, pod=pod(r.pod), together=loaded(Together, r.together)) for r in whole.ranks)
        if not any(each.resource for each in ranks):
            raise ValueError("a job asks for no GPU")
        return loaded(Job, whole, ranks=ranks, barrier=whole.barrier and outcomes.load_reason(whole.barrier, ""))

    gangs = (replace(gang, job=job(body.jobs[n])) if n in body.jobs else gang for n, gang in enumerate(parts.gangs))
    nodes = _nodes(body, parts.hosts, [tuple(map(pod, each.pods)) for each in body.nodes])
    tables: dict[str, Any] = {
        name: {record.key: record for record in (mirrored(each, kind) for each in getattr(body.tables, name))}
        for name, kind in RECORDS.items()
    }
    pools = mirrored(body.device_pools, dict[str, DevicePool])
    if any(device.pool != name for name, pool in pools.items() for device in pool.devices):
        raise ValueError("a device is in another's pool")
    snapshot = Snapshot(
        nodes=nodes,
        nominated=tuple(map(pod, body.nominated)),
        listed=frozenset(body.listed),
        gpu_resources=body.gpu_resources,
        device_pools=pools,
        **tables,
    )
    pairs = zip(parts.pending, map(pod, body.pending), strict=True)
    pending = tuple(
        replace(w, pod=replace(w.pod, labels=info.labels, need=info.need, annotations=body.annotations.get(n, {})))
        for n, (w, info) in enumerate(pairs)
    )
    return replace(parts, snapshot=snapshot, pending=pending, gangs=tuple(gangs))


def _nodes(body: stored_as.Scheduling, hosts: Sequence[Host], pods: list[tuple[PodInfo, ...]]) -> dict[str, NodeInfo]:
    hosted, nodes = {host.name: host.node for host in hosts if host.node}, {}
    for each, bound in zip(body.nodes, pods, strict=True):
        node = hosted.get(each.node) if isinstance(each.node, str) else loading.node(each.node)
        if node:
            faults = tuple(map(outcomes.load_fault, each.faults))
            nodes[node.name] = loaded(
                NodeInfo,
                each,
                node=node,
                pods=bound,
                faults=faults,
                cautions=tuple(map(outcomes.load_fault, each.cautions)),
            )
    if len(nodes) != len(body.nodes) or not hosted.keys() <= nodes.keys():
        raise ValueError("its two lists of nodes differ")
    return nodes
