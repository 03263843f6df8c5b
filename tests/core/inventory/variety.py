"""Seeded objects of every kind. They share a few names, so that they refer to each other in many ways."""

from poolwatch.core.words import timestamp
from tests.core import builders as b
from tests.support.objects import DRIVER, GPU, NOW, claim, node, pod, resource_slice

NODES = ("n1", "n2", "n3")
FLUX, MPI = "flux-framework.org/v1alpha2", "kubeflow.org/v2beta1"
APART = {"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "zone"}


def any_node(rng, step):
    taints = rng.choice([[], [], [b.taint("team")], [b.taint(GPU)], [b.taint("karpenter.sh/disrupted")]])
    labels = rng.choice([{}, {b.SHAPE: "box"}, {b.SHAPE: "box"}])
    product = rng.choice(["H100", "H100", "A100", None])
    name, gpus = rng.choice(NODES), rng.choice([0, 4, 8])
    return node(name, gpus, product, labels=labels, taints=taints, unschedulable=rng.random() < 0.1)


def any_pod(rng, step):
    name, on, group = f"p{rng.randrange(8)}", rng.choice([*NODES, None]), rng.choice("jk")
    labels = rng.choice(
        [
            {},
            {"app": "a"},
            {b.INDEX: rng.choice("01")},
            {"app": "flux-operator", "hpa-selector": group, b.INDEX: rng.choice("01")},
            {"training.kubeflow.org/job-name": group},
            {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in (("name", group), ("group-index", "0"))},
        ]
    )
    spec = rng.choice(
        [
            {},
            {"tolerations": [{"key": "team", "operator": "Exists"}]},
            {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]},
            {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}},
            {"resourceClaims": [{"name": "gpu", "resourceClaimName": f"c-{on or 'n1'}"}]},
            {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "t"}]},
        ]
    )
    owner = rng.choice([None, "ReplicaSet/web", f"Job/{group}", f"Job/{group}"])
    made = pod(name, rng.choice([0, 1, 2, 4]), on, owner=owner, labels=labels, created=NOW - 999 + step, **spec)
    if rng.random() < 0.1:
        on = rng.choice(NODES)
        made = b.worker(f"w-{on}", f"c-{on}", on)
    made = b.edit(made, metadata={"uid": f"uid-{step}"})
    rejected = b.ended(made, "Failed", reason="UnexpectedAdmissionError")
    return rng.choice([made, made, made, b.ended(made), rejected, b.stalled(made, "ErrImagePull"), b.refused(made)])


def any_device_object(rng, step):
    on = rng.choice(NODES)
    one = claim("t", rng.choice([1, 2]))
    rule = {"deviceSelector": {"pool": on}, "taint": b.taint("repair")}
    return rng.choice(
        [
            resource_slice(on, [f"GPU-{on}-{n}" for n in range(rng.choice([2, 4]))]),
            b.edit(resource_slice(on, ["GPU-moved"]), metadata={"name": "extra"}),
            b.allocated(f"c-{on}", on, "gpu-1"),
            claim(f"c-{on}"),
            one | {"kind": "ResourceClaimTemplate", "spec": {"spec": one["spec"]}},
            b.thing("resource.k8s.io/v1", "DeviceClass", DRIVER, {"extendedResourceName": rng.choice([GPU, None])}),
            b.thing("resource.k8s.io/v1alpha3", "DeviceTaintRule", "r", rule),
            b.workload(f"w-{on}", nodeName=on, claimName=f"c-{on}", deviceCount=1, placedAt=timestamp(NOW - 50)),
            b.workload(f"w-{on}", placedAt=timestamp(NOW - 50), releasedAt=timestamp(NOW - 5)),
        ]
    )


def any_group(rng, step):
    name, size = rng.choice("jk"), rng.choice([0, 1, 3])
    owner = rng.choice([{}, {}, b.owned_by(FLUX, "MiniCluster", name), b.owned_by(MPI, "MPIJob", name)])
    outer = rng.choice([{}, b.owned_by("example.test/v1", "Pipeline", "outer")])
    queued = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}
    by_claim = b.edit(b.template(0), spec={"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "t"}]})
    lws = {"replicas": size, "leaderWorkerTemplate": {"size": 2, "workerTemplate": b.template()}}
    return rng.choice(
        [
            b.job(name, size, rng.choice([0, 2]), metadata=owner),
            b.job(name, size, template=by_claim),
            b.job(name, size, suspend=True, metadata=queued),
            b.thing(FLUX, "MiniCluster", name, {"size": size}, **outer),
            b.thing(MPI, "MPIJob", name, {"mpiReplicaSpecs": {"Worker": {"replicas": size}}}, **outer),
            b.thing("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, lws),
        ]
    )


def any_policy(rng, step):
    flavors = [{"name": "f", "resources": [{"name": GPU, "nominalQuota": 4}]}]
    return rng.choice(
        [
            b.budget("b", {"app": "a"}, rng.choice([0, 1])),
            b.quota(4, rng.choice([0, 4])),
            b.thing("v1", "PersistentVolumeClaim", "data", {"volumeName": rng.choice(["disk", None])}),
            b.thing("v1", "PersistentVolume", "disk", {rng.choice(["local", "nfs"]): {}}),
            b.thing("kueue.x-k8s.io/v1beta2", "LocalQueue", "team", {"clusterQueue": "all"}),
            b.thing("kueue.x-k8s.io/v1beta2", "ClusterQueue", "all", {"resourceGroups": [{"flavors": flavors}]}),
        ]
    )


def any_object(rng, step):
    (make,) = rng.choices([any_node, any_pod, any_device_object, any_group, any_policy], [2, 6, 3, 2, 2])
    return make(rng, step)
