"""Poolwatch's numbers against the real scheduler, controllers and kubectl."""

import random
import re
from collections import Counter

from poolwatch.core.diagnosis.analysis import analyse
from poolwatch.core.inventory.builder import Inventory
from poolwatch.core.model.fleet import Origin
from poolwatch.core.wording.outcomes import reason_text
from tests.core.builders import PRODUCT, claimant, edit, ended, taint
from tests.core.scheduling.live import await_scheduler, fleet_now, tried
from tests.support.objects import GPU, NOW, claim, device_class, node, pod, pod_spec, put, resource_slice
from tests.support.waiting import until

PODS = 240
MIG = "nvidia.com/mig-1g.10gb"


def any_node(rng, name):
    made = node(
        name,
        rng.choice([4, 8, 8]),
        rng.choice(["H100", "H100", "A100", None]),
        cpu=rng.choice(["16", "32", "64"]),
        labels={"zone": rng.choice("abc"), "rack": str(rng.randrange(10))},
        resources={"memory": rng.choice(["64Gi", "256Gi"]), "pods": rng.choice(["3", "110"]), MIG: rng.choice("007")},
        taints=rng.choice([[], [], [taint(GPU, "yes")], [taint("team", "a")], [taint("soft", "", "PreferNoSchedule")]]),
        unschedulable=rng.random() < 0.1,
    )
    made["status"]["allocatable"][GPU] = str(int(made["status"]["capacity"][GPU]) - (rng.random() < 0.2))
    return made


def any_constraints(rng):
    expression = rng.choice(
        [
            {"key": "zone", "operator": rng.choice(["In", "NotIn"]), "values": rng.sample("abcd", 2)},
            {"key": "rack", "operator": rng.choice(["Gt", "Lt"]), "values": [str(rng.randrange(10))]},
            {"key": PRODUCT, "operator": rng.choice(["Exists", "DoesNotExist"])},
        ]
    )
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [f"n{rng.randrange(40)}"]}]}
    terms = rng.sample([{"matchExpressions": [expression]}, by_name], rng.choice([1, 2]))
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    tolerations = [
        {"key": GPU, "operator": "Exists"},
        {"key": "team", "value": rng.choice("ab")},
        {"key": "team", "operator": "Exists", "effect": "NoExecute"},
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    ]
    where = rng.choice([{}, {"affinity": affinity}, {"nodeSelector": {PRODUCT: rng.choice(["H100", "A100"])}}])
    return where | {"tolerations": rng.sample(tolerations, rng.randrange(3))}


def any_inits(rng):
    def init(name, **more):
        limits = {
            GPU: str(rng.choice([0, 1, 4])),
            "cpu": rng.choice(["500m", "12"]),
            "memory": f"{rng.choice([1, 60])}Gi",
        }
        return {"name": name, "image": "helper", "resources": {"limits": limits}} | more

    return rng.sample([init("plain"), init("side", restartPolicy="Always")], rng.choice([0, 0, 1, 2]))


def any_pod(rng, name):
    """A pod, after any claim that it names."""
    roll, constraints = rng.random(), any_constraints(rng)
    if roll < 0.12:
        return [claim(name, rng.choice([1, 2, 3])), claimant(name, name, **constraints)]
    if roll < 0.2:
        return [pod(name, rng.choice([1, 4]), resource=MIG, **constraints)]
    gpus, cpu = rng.choice([1, 1, 1, 2, 2, 4, 8]), rng.choice(["250m", "2", "6", "20"])
    return [pod(name, gpus, cpu=cpu, initContainers=any_inits(rng), **constraints)]


def test_fits_agrees_with_whether_the_scheduler_binds_the_pod(control_plane):
    rng = random.Random(1)
    slices = [resource_slice(f"d{n}", [f"GPU-{n}-{card}" for card in range(8)]) for n in range(4)]
    nodes = [*(any_node(rng, f"n{n}") for n in range(40)), *(node(f"d{n}", 0) for n in range(4))]
    inventory = Inventory()
    inventory.apply(put(control_plane.create(obj)) for obj in (device_class(), *slices, *nodes))
    await_scheduler(control_plane, "d3")

    outcomes = Counter()
    for name in (f"p{number}" for number in range(PODS)):
        made = [put(control_plane.create(obj)) for obj in any_pod(rng, name)]
        inventory.apply(made)
        verdict = analyse(inventory.fleet(NOW, Origin(kind="cluster", name="test"))).verdicts["default", name]
        found = tried(control_plane, name)
        assert (verdict.verdict == "fits") == ("nodeName" in found["spec"]), (verdict, found)
        outcomes[verdict.verdict] += 1
        inventory.apply([put(found), *(put(control_plane.get(c.table, name)) for c in made[:-1])])
    print(outcomes)
    assert PODS / 4 < outcomes["fits"] < PODS * 3 / 4
    assert outcomes.keys() >= {"selector", "taint", "cpu-memory", "stuck", "capacity", "too-large"}


def test_what_is_held_equals_kubectl_describe_node(control_plane):
    rng = random.Random(2)
    for name in ("n0", "n1", "n2"):
        control_plane.create(node(name, 64))
        for number in range(8):
            made = pod(f"{name}-{number}", rng.choice([0, 1, 2]), name, initContainers=any_inits(rng))
            made = rng.choice([made, made | {"status": {}}, ended(made), ended(made, "Failed")])
            control_plane.create(edit(made, status={"containerStatuses": None}))
    for name, state in fleet_now(control_plane).nodes.items():
        allocated = control_plane.kubectl("describe", "node", name).partition("Allocated resources:")[2]
        assert state.offers[0].held == int(re.search(rf"{GPU}\s+(\d+)", allocated)[1]) > 0
        cpu, milli = re.search(r"cpu\s+(\d+)(m?)", allocated).groups()
        assert 96_000 - state.spare["cpu"] == int(cpu) * (1 if milli else 1000)


def test_a_job_that_a_real_quota_rejects_is_blocked_with_the_numbers(control_plane):
    resource = f"requests.{GPU}"
    metadata = {"name": "gpus", "namespace": "vision"}
    control_plane.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {resource: "10"}}}
    )
    until(lambda: control_plane.get("ResourceQuota", "gpus", "vision")["status"].get("used"))
    control_plane.create(pod("holder", 8, namespace="vision"))
    spec = {"parallelism": 2, "completions": 2, "template": {"spec": pod_spec(4, restartPolicy="Never")}}
    control_plane.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata | {"name": "train"}, "spec": spec}
    )
    until(lambda: any("exceeded quota" in event["message"] for event in control_plane.list("Event", "vision")))

    fleet = fleet_now(control_plane)
    (gang,), (quota,) = fleet.gangs, fleet.quotas
    assert (gang.state, gang.expected, gang.ready) == ("blocked", 2, 0)
    assert reason_text(gang.note) == f"quota gpus has 2 of 10 left and each pod needs 4; {resource}=16 would admit all"
    assert (quota.hard, quota.used, quota.blocked, quota.unblocked_at) == (10, 8, 8, 16)

    control_plane.patch("ResourceQuota", "gpus", {"spec": {"hard": {resource: "16"}}}, "vision")
    until(lambda: len(control_plane.list("Pod", "vision")) == 3)
    assert fleet_now(control_plane).gangs[0].state != "blocked"
