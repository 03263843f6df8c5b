"""What waits is in every list of what waits, and what only looks like a gang is none."""

import csv

import pytest

from poolwatch.console.exports import prometheus
from poolwatch.core.diagnosis.analysis import Analysis
from poolwatch.core.diagnosis.analyst import analyse
from poolwatch.core.diagnosis.problems import problems
from poolwatch.core.model.fleet import Fleet, Origin
from tests.backends.storage.command import answer, invoke, samples, select
from tests.backends.storage.scene import HOUR, START, Scene, finished
from tests.console.app.driving import still_demo
from tests.core.builders import edit, ended, job, quota, rank
from tests.support.objects import fleet_of, node, pod, save

QUEUED = job("tune", 4, suspend=True, metadata={"labels": {"kueue.x-k8s.io/queue-name": "team"}})


@pytest.mark.parametrize("held", [[QUEUED], [job("tune", 4), quota(2, 2)]], ids=["queue", "quota"])
def test_a_job_with_no_pods_is_printed_exported_and_counted(tmp_path, db, held):
    cluster = [node("n1"), pod("other", 0, "n1"), job("paused", suspend=True), *held]
    source = ("--from", save(tmp_path / "c.json", *cluster))
    with Scene(db) as scene:
        scene.step(put=cluster)
        scene.step(60)
    for where in (source, ("--db", db, "--at", "2025-06-15T15:07:30Z")):
        view = ("snapshot", "--view=pending", *where)
        assert [(each["job"], each["pods"], each["count"]) for each in answer(*view)["queued"]] == [("Job/tune", 4, 8)]
        assert "default/Job/tune" in invoke(*view).stdout
        assert [row["job"] for row in csv.DictReader(invoke(*view, "--format=csv").stdout.splitlines())] == ["Job/tune"]
        gauges = samples(invoke(*view, "--format=prometheus").stdout)
        assert (select(gauges, "pending_pods"), select(gauges, "pending_gpus")) == ([4], [8])


def test_one_pod_meets_the_same_quotas_however_it_is_asked_about(tmp_path):
    source = save(tmp_path / "c.json", node("n1"), pod("other", 0, "n1"), quota(1, 1, "pods"))
    for count in ((), ("--count=1",)):
        found = answer("explain", "--gpus=4", "-n", "default", "--from", source, *count)
        assert (found["fits"], found["obstacle"]) == (False, "quota")


def test_a_failed_trial_fails_no_other(db):
    sweep, trials = job("sweep", 3, completions=50), [rank("sweep", n, created=START) for n in range(3)]
    with Scene(db) as scene:
        scene.step(put=[node("n1"), sweep, *trials])
        fleet = scene.step(HOUR, put=[finished(trials[0], START + HOUR, "Failed")])
        assert fleet.gangs == ()
        scene.step(60, put=[finished(trials[1], START + HOUR + 60, "Failed")])
    found = answer("faults", "--db", db, "--post-mortem=sweep-0")
    assert (found["followed"], found["gpu_hours_lost"]) == ([], 2)
    assert answer("report", "--db", db, "--since=2025-06-15")["total"]["rank_wait_hours"] in (0, None)


def test_a_failed_job_counts_at_its_full_size():
    failed = edit(job("big", 8, 8), status={"conditions": [{"type": "Failed", "status": "True"}]})
    fleet = fleet_of(node("n1"), failed, ended(rank("big", 3, gpus=8), "Failed"))
    assert [each.gpus for each in problems(fleet, analyse(fleet))] == [64]


def test_a_cluster_that_has_not_answered_is_stale():
    silent = Fleet(at=START, origin=Origin(kind="cluster", name="prod", loading="connecting"))
    assert select(samples(prometheus.render(silent, Analysis())), "stale") == [1]


async def test_export_on_a_post_mortem_writes_the_post_mortem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with still_demo() as console:
        await console.press("7", "x")
        await console.sees("llm-nightly failed")
        await console.press("e", "enter")
        await console.sees("Wrote")
    (file,) = tmp_path.glob("*.md")
    assert "llm-nightly failed" in (text := file.read_text()) and "imulated" in text and "POOL" not in text


def test_the_problem_of_a_pod_that_can_preempt_names_its_victim(tmp_path):
    source = save(tmp_path / "c.json", node("n1"), pod("low", 8, "n1"), pod("high", 8, priority=9))
    assert "it would preempt default/low on n1; " in answer("snapshot", "--from", source)["problems"][0]["text"]
