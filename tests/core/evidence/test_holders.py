"""Holders that will not let go, and problems that no one pod shows."""

import pytest

from tests.core.builders import edit, ended, job, owned_by, rank, stalled, thing
from tests.core.evidence.asking import Saved, condition
from tests.support.objects import GPU, NOW, fleet_of, node, pod, pod_spec, timestamp

KUEUE = "kueue.x-k8s.io/v1beta1"


def revision(name, number, on, created):
    made = f"{name}-{number}"
    owner = thing(
        "example.test/v1",
        "Revision",
        made,
        creationTimestamp=timestamp(created),
        **owned_by("example.test/v1", "Service", name),
    )
    return owner, edit(pod(f"{made}-a", 8, on, created=created), metadata=owned_by("example.test/v1", "Revision", made))


@pytest.mark.parametrize(
    ("others", "why"),
    [
        ([node("n1"), edit(pod("h", 8, "n1"), metadata={"deletionTimestamp": timestamp(NOW - 900)})], "15m past its"),
        ([node("n1"), *revision("chat", 1, "n1", NOW - 9000)], "keeps the older Revision chat-1"),
        (
            [
                node("n1", labels={f"{GPU}-driver-upgrade-state": "pod-deletion-required"}),
                pod("h", 8, "n1", owner="Job/h"),
            ],
            "blocks the driver upgrade of n1",
        ),
    ],
)
def test_nobody_is_told_to_wait_for_a_holder_that_stays(tmp_path, others, why):
    found = Saved(tmp_path, *others, *revision("chat", 2, None, NOW - 600)).explain("chat-2-a")
    (holder,) = found["holders"]
    assert (holder["count"], holder["stuck"], why in holder["why"], why in found["advice"]) == (8, True, True, True)
    assert "Wait" not in found["advice"] and "add" not in found["advice"].lower()


def test_an_ordinary_holder_is_named_and_waited_for(tmp_path):
    found = Saved(tmp_path, node("n1"), job("h", 2, 4), rank("h", 0, gpus=4), rank("h", 1, gpus=4), pod("p")).explain(
        "p"
    )
    assert [(h["kind"], h["name"], h["count"], h["stuck"]) for h in found["holders"]] == [("Job", "h", 8, False)]
    assert found["advice"].startswith("Wait for")


@pytest.mark.parametrize(("ago", "more", "stuck"), [(900, [], True), (60, [], False), (900, [rank("old", 0)], False)])
def test_an_evicted_reservation_with_no_pods_is_a_problem(tmp_path, ago, more, stuck):
    usage = {"podSetAssignments": [{"flavors": {GPU: "a"}, "resourceUsage": {GPU: "8"}}], "clusterQueue": "cq"}
    status = {"admission": usage, "conditions": [condition("QuotaReserved", True), condition("Evicted", True, ago=ago)]}
    reserved = thing(KUEUE, "Workload", "job-old-1", status=status, **owned_by("batch/v1", "Job", "old"))
    found = [(p["gpus"], p["subjects"]) for p in Saved(tmp_path, node("n1"), reserved, *more).problems]
    assert found == [(8, ["default/Job/old"])] * stuck


def test_a_rollout_is_one_row_with_its_progress(tmp_path):
    def replica(revision, number, on, created):
        labels = {"pod-template-hash": revision}
        return pod(
            f"web-{revision}-{number}", 2, on, owner=f"ReplicaSet/web-{revision}", labels=labels, created=created
        )

    old = [replica("a", n, "n1", NOW - 9000) for n in range(2)]
    new = [stalled(replica("b", n, "n1", NOW - 900), "ErrImagePull") for n in range(2)]
    (problem,) = Saved(tmp_path, node("n1"), *old, *new, replica("b", 2, None, NOW - 900)).problems
    assert (problem["gpus"], problem["subjects"]) == (6, ["default/Deployment/web"])
    assert "rolling out (0 of 3 new ready, 2 old left)" in problem["text"]


@pytest.mark.parametrize(
    ("count", "gpus", "why"),
    [
        (1, 8, ": n1 can take it now"),
        (3, 8, ": for one of them, n1 can take it now"),
        (3, 9, ": needs 9, and the largest node has 8 GPUs"),
    ],
)
def test_room_for_one_pod_does_not_read_as_room_for_all(tmp_path, count, gpus, why):
    waiting = [pod(f"web-{n}", gpus, owner="StatefulSet/web", created=NOW - 900) for n in range(count)]
    (problem,) = Saved(tmp_path, node("n1"), *waiting).problems
    assert problem["text"].endswith(why)


def test_pods_that_are_evicted_again_and_again_or_never_made_are_problems(tmp_path):
    why = {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
    evicted = [ended(pod(f"web-{n}", 1, "n1", owner="StatefulSet/web"), "Failed", **why) for n in range(3)]
    failure = {"replicas": 0, "conditions": [condition("ReplicaFailure", True, "FailedCreate", "exceeded quota: gpus")]}
    unmade = thing("apps/v1", "ReplicaSet", "api", {"replicas": 2, "template": {"spec": pod_spec(4)}}, failure)
    never, again = Saved(tmp_path, node("n1"), *evicted, unmade).problems
    assert (never["gpus"], "exceeded quota" in never["text"]) == (8, True)
    assert "3 pods evicted" in again["text"] and "ephemeral-storage" in again["text"]


def test_a_completed_stage_whose_pods_are_gone_is_no_missing_rank():
    def stage(name, gpus):
        return {"name": name, "template": {"spec": {"template": {"spec": pod_spec(gpus)}}}}

    owner = owned_by("jobset.x-k8s.io/v1alpha2", "JobSet", "run")
    stages = [stage("fetch", 0), stage("train", 8) | {"dependsOn": [{"name": "fetch", "status": "Complete"}]}]
    (gang,) = fleet_of(
        node("n1"),
        thing("jobset.x-k8s.io/v1alpha2", "JobSet", "run", {"replicatedJobs": stages}),
        job("run-fetch-0", 1, 0, {"conditions": [condition("Complete", True)]}, owner),
        job("run-train-0", 1, 8, None, owner),
        rank("run-train-0", 0, gpus=8),
    ).gangs
    assert (gang.state, gang.expected) == ("ready", 1)


def test_under_mps_each_container_may_have_one_share(tmp_path):
    shared = node("n1", 4, "L4-SHARED", labels={f"{GPU}.sharing-strategy": "mps"})
    pair = pod("pair")
    pair["spec"]["containers"].append(pair["spec"]["containers"][0] | {"name": "second"})
    saved = Saved(tmp_path, shared, pod("two", 2), pair)
    assert (saved.explain("two")["obstacle"], saved.explain("pair")["fits"]) == ("one-share", True)
