"""Poolwatch's numbers against the real controllers and kubectl."""

import random
import re

from poolwatch.core.wording.outcomes import reason_text
from tests.core.builders import edit, ended
from tests.core.scheduling.live import fleet_now
from tests.support.objects import GPU, node, pod, pod_spec
from tests.support.waiting import until


def any_inits(rng):
    def init(name, **more):
        limits = {
            GPU: str(rng.choice([0, 1, 4])),
            "cpu": rng.choice(["500m", "12"]),
            "memory": f"{rng.choice([1, 60])}Gi",
        }
        return {"name": name, "image": "helper", "resources": {"limits": limits}} | more

    return rng.sample([init("plain"), init("side", restartPolicy="Always")], rng.choice([0, 0, 1, 2]))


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
