"""The demo's objects that no agent reports on: a card that is shared, a dead plugin, and Kueue's waiting jobs."""

from collections.abc import Iterator

import msgspec

from poolwatch.backends.demo.machines import GPU, H100, PRODUCT, RACK, Json, stable_uuid
from poolwatch.backends.demo.runs import metadata, pod_spec
from poolwatch.backends.demo.story import DAY, HOUR, MINUTE, QUEUED_FOR, cluster_queue, job_object

_KUEUE = "kueue.x-k8s.io/v1beta2"
_CARD_MIB = 15360
_RACK_BOUND_FOR = 6 * HOUR


def _thing(version: str, kind: str, meta: Json, **body: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": meta, **body}


def _t4_node(name: str, offered: int, **annotations: str) -> Json:
    labels = {"kubernetes.io/hostname": name, PRODUCT: "Tesla-T4", f"{GPU}.count": "2"}
    amounts = {"cpu": "16", "memory": "64Gi", "pods": "110", GPU: str(offered)}
    status = {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
    meta = {"name": name, "uid": stable_uuid(name), "labels": labels, "annotations": annotations}
    return _thing("v1", "Node", meta, status=status)


def _shared_cards(since: float) -> Iterator[Json]:
    cards = [f"GPU-{stable_uuid('t4-01', card)}" for card in range(2)]
    register = [{"id": card, "count": 10, "devmem": _CARD_MIB, "devcore": 100, "health": True} for card in cards]
    yield _t4_node("t4-01", 20, **{"hami.io/node-nvidia-register": msgspec.json.encode(register).decode()})
    ready = {"name": "main", "ready": True, "state": {"running": {}}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [ready]}
    for name, card, memory in (("ocr", 0, 7680), ("captioner", 0, 3840), ("spell-check", 1, 11520)):
        given = {"hami.io/vgpu-devices-allocated": f"{cards[card]},NVIDIA,{memory},0:;"}
        spec = pod_spec(GPU, 1, {f"{GPU}mem": str(memory)}) | {"nodeName": "t4-01", "schedulerName": "hami-scheduler"}
        meta = metadata("speech", f"{name}-0", since, f"StatefulSet/{name}", annotations=given)
        yield _thing("v1", "Pod", meta, spec=spec, status=status)


def _dead_plugin(since: float) -> Iterator[Json]:
    yield _t4_node("t4-02", 0)
    crash = {"name": "main", "restartCount": 41, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    meta = metadata("gpu-operator", "nvidia-device-plugin-x4k9z", since, "DaemonSet/nvidia-device-plugin")
    spec = {"containers": [{"name": "main"}], "nodeName": "t4-02"}
    yield _thing("v1", "Pod", meta, spec=spec, status={"phase": "Running", "containerStatuses": [crash]})


def _workload(namespace: str, job: str, since: float, message: str) -> Json:
    refused = {"type": "QuotaReserved", "status": "False", "message": f"couldn't assign flavors: {message}"}
    meta = metadata(namespace, f"job-{job}", since, f"Job/{job}")
    return _thing(_KUEUE, "Workload", meta, spec={"queueName": "main"}, status={"conditions": [refused]})


def _queues(since: float) -> Iterator[Json]:
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    yield _thing(_KUEUE, "Topology", {"name": "racks"}, spec={"levels": levels})
    flavor = {"nodeLabels": {PRODUCT: H100.product}, "topologyName": "racks"}
    yield _thing(_KUEUE, "ResourceFlavor", {"name": "h100"}, spec=flavor)
    yield _thing(_KUEUE, "LocalQueue", metadata("research", "main", since), spec={"clusterQueue": "research"})
    yield cluster_queue("research", quota=32, held=0, waiting=1)


def fixtures(now: float) -> Iterator[tuple[float, Json]]:
    """Each with the time that it appears."""
    old = now - 9 * DAY
    yield from ((old, each) for each in (*_shared_cards(old), *_dead_plugin(old), *_queues(old)))
    since = now - _RACK_BOUND_FOR - 4 * MINUTE
    job = job_object("research", "moe-scaling", since, 8, pod_spec(GPU, 2), queue="main", suspend=True)
    job["spec"]["template"]["metadata"] = {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}}
    yield since, job
    yield since, _workload("research", "moe-scaling", since, 'topology "racks" does not fit all 8 pods')
    since = now - QUEUED_FOR
    yield since, _workload("training", "llm-ablation", since, f"insufficient unused quota for {GPU}")
