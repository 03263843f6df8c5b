"""Pods that a real API server sends as protobuf give the same records as in JSON."""

import random

import pytest

from benchmarks.rig.layout import lay_out
from benchmarks.rig.manifests import pod_manifest
from benchmarks.rig.plane import Etcd
from poolwatch.backends.decoding.envelope import MAGIC, MEDIA_TYPE, BrokenProtobuf
from poolwatch.backends.decoding.kinds import POD
from poolwatch.backends.decoding.lists import ListReader
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError
from poolwatch.backends.kube.kubeconfig import load_target
from tests.core.inventory.variety import APART, any_pod
from tests.support.control_plane import ControlPlane
from tests.support.objects import GPU, NOW, pod

pytestmark = pytest.mark.slow

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SINCE = {"lastTransitionTime": "2026-01-02T03:04:05Z"}
ENDED = {"exitCode": 0, "reason": "Completed", "message": "done ✓", "finishedAt": "2026-01-02T04:00:00Z"}
AMONG = [{"key": "zone", "operator": "In", "values": ["a", ""]}]
NAMED = [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]
TERM = {"labelSelector": {"matchExpressions": AMONG}, "topologyKey": "zone"}
SPREAD = {"maxSkew": 2, "minDomains": 3, "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["a"]}
SPREAD |= {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
DISKS = {
    "gcePersistentDisk": {"pdName": "g", "readOnly": True},
    "awsElasticBlockStore": {"volumeID": "e"},
    "iscsi": {"iqn": "i", "readOnly": True},
    "rbd": {"pool": "p", "image": "r", "readOnly": True},
}
SIDECAR = {"name": "side", "restartPolicy": "Always", "resources": {"requests": {"cpu": "1500m"}}}
PORTS = [{"containerPort": 80, "hostPort": 8080}, {"containerPort": 53, "protocol": "UDP"}]
CLAIMS = [{"name": "a", "resourceClaimTemplateName": "t"}, {"name": "b", "resourceClaimName": "c"}]
DEVICES = [{"name": GPU, "resources": [{"resourceID": "GPU-1", "health": "Unhealthy"}]}]
# With the fleet and the seeded pods, these use every field of the schema that the server knows.
PARTS = [
    {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "", "karpenter.sh/do-not-disrupt-x": "1"}}},
    {"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z", "labels": {"empty": ""}}},
    {"spec": {"initContainers": [SIDECAR, {"name": "first"}], "overhead": {"memory": "1Gi"}}},
    {"spec": {"containers": [{"name": "main", "ports": PORTS, "resources": {"limits": {GPU: "2"}}}]}},
    {"spec": {"resources": {"requests": {"cpu": "7"}}, "schedulingGates": [{"name": "queue"}]}},
    {"spec": {"containers": [{"name": "main", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]}},
    {"spec": {"containers": [{"name": "main", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]}]}},
    {"spec": {"volumes": [{"name": "h", "hostPath": {"path": "/x"}}]}},
    {"spec": {"volumes": [{"name": "scratch", "ephemeral": {}}]}},
    {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": AMONG}]}}}}},
    {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": NAMED}]}}}}},
    {"spec": {"affinity": {"podAffinity": {REQUIRED: [APART]}}}},
    {"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [TERM | {"namespaces": ["x"]}]}}}},
    {"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [TERM | {"namespaceSelector": {}}]}}}},
    {"spec": {"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}},
    {"spec": {"topologySpreadConstraints": [TERM | SPREAD]}},
    {"spec": {"affinity": {"podAffinity": {REQUIRED: [TERM | {"matchLabelKeys": ["a"], "mismatchLabelKeys": ["b"]}]}}}},
    {"spec": {"priority": -7, "priorityClassName": "low", "preemptionPolicy": "Never", "schedulerName": "volcano"}},
    {"spec": {"containers": [{"name": "main", "ports": [{"containerPort": 1, "hostPort": 1, "hostIP": "10.0.0.9"}]}]}},
    {"spec": {"volumes": [{"name": f"disk-{kind.lower()}", kind: disk} for kind, disk in DISKS.items()]}},
    {"metadata": {"annotations": {"gpu-fraction": "0.5", "kueue.x-k8s.io/podset-required-topology": "rack"}}},
    {"spec": {"tolerations": [{"key": "team", "value": "a", "effect": "NoSchedule"}]}},
    {
        "spec": {"resourceClaims": CLAIMS},
        "status": {"resourceClaimStatuses": [{"name": "a", "resourceClaimName": "m"}]},
    },
    {"status": {"extendedResourceClaimStatus": {"resourceClaimName": "e", "requestMappings": [{"resourceName": GPU}]}}},
    {"status": {"nominatedNodeName": "n2", "startTime": "2026-01-02T03:00:00Z", "podIP": "10.0.0.1"}},
    {"status": {"conditions": [{"type": "Ready", "status": "False", **SINCE}]}},
    {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Evicted"}]}},
    {
        "status": {
            "conditions": [{"type": "PodResizeInProgress", "status": "True"}],
            "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "9"}}}],
        }
    },
    {"status": {"phase": "Failed", "initContainerStatuses": [{"name": "first", "state": {"terminated": ENDED}}]}},
    {"status": {"containerStatuses": [{"name": "main", "state": {}, "allocatedResourcesStatus": DEVICES}]}},
]


def pods():
    chance = random.Random(0)
    yield from (pod_manifest(each, NOW) for each in lay_out(100, 1500).pods[::3])
    yield from (any_pod(chance, step) for step in range(200))
    for parts in [[part] for part in PARTS] + [chance.sample(PARTS, 4) for _ in range(200)]:
        for gpus, on in ((1, "n1"), (0, "n1"), (1, None)):
            made = pod("p", gpus, on)
            for section, fields in (entry for part in parts for entry in part.items()):
                made[section] = made.get(section, {}) | fields
            yield made


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), scheduler=False, controllers=False) as started:
        # Through etcd, so that fields behind feature gates are kept.
        Etcd(started.etcd_url).write(
            (f"/registry/pods/default/p{n}", made | {"metadata": made["metadata"] | {"name": f"p{n}"}})
            for n, made in enumerate(pods())
        )
        yield started


async def fetch(plane, accept, path="/api/v1/pods", **params):
    target = load_target(str(plane.kubeconfig), None, None, ())
    async with Api(target) as api, api.stream(path, params, silence=60, accept=accept) as chunks:
        return b"".join([chunk async for chunk in chunks])


def read(body, chunk=1 << 18):
    records = []
    page = ListReader(POD, POD.decode, records)
    for start in range(0, len(body), chunk):
        page.feed(body[start : start + chunk])
    return page.finish(), records


async def test_both_encodings_give_the_same_records(plane):
    body = await fetch(plane, MEDIA_TYPE)
    assert body.startswith(MAGIC)
    _, expected = read(await fetch(plane, "application/json"))
    assert len(expected) == len([*pods()])
    for chunk in (1000, 1 << 18):
        for found, wanted in zip(read(body, chunk)[1], expected, strict=True):
            assert found == wanted


async def test_a_page_may_arrive_a_byte_at_a_time_but_not_cut_short(plane):
    body = await fetch(plane, MEDIA_TYPE, limit=2)
    metadata, records = read(body, 1)
    assert (metadata, records) == read(body)
    assert metadata.token and metadata.resource_version and len(records) == 2
    for length in range(len(MAGIC) + 1, len(body) - 4, 37):
        with pytest.raises(BrokenProtobuf):
            read(body[:length])


async def test_an_empty_list_has_its_version(plane):
    metadata, records = read(await fetch(plane, MEDIA_TYPE, "/api/v1/namespaces/none/pods"))
    assert metadata.resource_version and not records


async def test_a_refusal_in_protobuf_is_told_in_words(plane):
    with pytest.raises(ApiError, match=r'404 Not Found: pods "nobody" not found$'):
        await fetch(plane, MEDIA_TYPE, "/api/v1/namespaces/default/pods/nobody")
