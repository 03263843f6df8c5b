"""`poolwatch changes`, on a history with one of each."""

import json

import pytest

from poolwatch.console.wording.changes import change_lines
from poolwatch.core.accounting.changes import ChangeKind, of_faults, of_moves
from poolwatch.core.accounting.coverage import Coverage, Covered
from poolwatch.core.diagnosis.problem import Likeness, Problem
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.model.fleet import Placement
from poolwatch.core.words import timestamp
from poolwatch.engine.requests.changes import still_a_problem
from poolwatch.widgets.text import plain
from tests.backends.storage.command import invoke
from tests.backends.storage.scene import Scene, sql
from tests.core.builders import edit, job, rank, replica
from tests.support.installed import in_process
from tests.support.objects import NOW, node

HOUR, START = 3600, NOW - 6 * 3600


def ended(pod, phase):
    return edit(pod, status={"phase": phase})


def at(pod, when):
    return edit(pod, status={"startTime": timestamp(when), "conditions": []})


@pytest.fixture
def db(tmp_path):
    old, good, bad = (
        at(rank(name, 0, "a", 1), START + late) for name, late in (("old", -HOUR), ("good", 60), ("bad", 60))
    )
    down = edit(node("b"), status={"conditions": [{"type": "Ready", "status": "False"}]})
    with Scene(tmp_path / "history.db", START - 60) as scene:
        scene.step(put=[node("a"), node("b"), node("c"), *(job(name, 1) for name in ("old", "good", "bad")), old])
        scene.step(120, put=[good, bad, at(replica("web", 1, "a"), START + 60)])
        scene.step(HOUR, put=[ended(bad, "Failed"), down])
        scene.step(HOUR, put=[ended(good, "Succeeded"), node("b"), edit(node("c"), spec={"unschedulable": True})])
        scene.step(HOUR, final=True)
    return tmp_path / "history.db"


def changes(db, *more):
    return invoke("changes", "--db", db, f"--since={timestamp(START)}", f"--until={timestamp(NOW)}", *more)


def test_each_job_and_node_is_told_once_and_neither_a_service_nor_what_began_before(db):
    found = json.loads(changes(db, "--format=json").stdout)
    assert sorted((each["kind"], each["subject"]) for each in found) == [
        ("back", "b"),
        ("cordoned", "c"),
        ("failed", "default/Job/bad"),
        ("finished", "default/Job/good"),
        ("lost", "b"),
        ("open", "c"),
        ("started", "default/Job/bad"),
        ("started", "default/Job/good"),
    ]
    assert [each["at"] for each in found] == sorted(each["at"] for each in found)


def test_a_preempted_job_says_for_whom(db):
    sql(db, "UPDATE placements SET end_reason = 'preempted', ended_by = 'Kueue, for x' WHERE workload = 'Job/bad'")
    assert "default/Job/bad: preempted by Kueue, for x" in changes(db).stdout


def test_with_the_cluster_out_of_reach_it_says_that_more_may_be_open(db):
    assert "what else is open is unknown: no kubeconfig" in invoke("changes", "--db", db, "--since=400d").stdout


def test_explain_says_what_became_of_a_job_that_is_gone(tmp_path):
    db, jobs = tmp_path / "history.db", [job(name, 1) for name in ("good", "bad")]
    good, bad = (at(rank(name, 0, "a", 1), START) for name in ("good", "bad"))
    with Scene(db, START) as scene:
        scene.step(put=[node("a"), *jobs, good, bad])
        scene.step(HOUR, put=[ended(bad, "Failed"), ended(good, "Succeeded")])
        scene.step(HOUR, drop=[*jobs, good, bad])
        scene.step(HOUR, final=True)

    def told(name):
        return in_process("explain", name, "--db", db, f"--at={timestamp(START + 2.5 * HOUR)}").stderr

    assert "default/bad is gone" in told("job/bad") and "`poolwatch faults --post-mortem=bad " in told("default/bad")
    assert "(succeeded). See `poolwatch history --workload=good " in told("good")
    assert all("No pod, workload or node is named" in told(name) for name in ("other/bad", "deployment/bad", "none"))


def test_a_small_hung_job_is_not_folded_behind_larger_idle_ones():
    def problem(name, gpus, what):
        return Problem(gpus, f"{name} is {what}", "run", name, likeness=Likeness("job", what, name))

    found = [*(problem(f"large-{n}", 64, "holding idle GPUs") for n in range(9)), problem("small", 1, "hung")]
    answer = Covered([still_a_problem(each, NOW) for each in found], Coverage(since=0, until=9, now=9, known_until=9))
    assert any("small is hung" in plain(line) for line in change_lines(answer, 5))


def test_a_busy_day_folds_to_one_screen():
    folded, whole = (invoke("changes", "--demo", "--since=24h", *more).stdout.splitlines() for more in ((), ["--all"]))
    assert len(folded) <= 22 < 200 < len(whole)


def test_a_node_is_not_back_while_another_fault_is_open():
    faults = [
        FaultSpan(node="a", kind="xid", text="XID 79", started_at=10, ended_at=20),
        FaultSpan(node="a", kind="cordoned", text="cordoned", started_at=15, maintenance=True),
    ]
    assert [each.kind for each in of_faults(faults, 0, 100)] == [ChangeKind.FAULT, ChangeKind.CORDONED]


def test_moves_far_apart_are_two_plans():
    def moved(name, when):
        return Placement(
            key=name,
            namespace="x",
            pod=name,
            workload=f"Deployment/{name}",
            node="a",
            pool="p",
            count=1,
            released_at=when,
        )

    found = of_moves([moved("web", 0), moved("api", 300), moved("web", 2 * HOUR)])
    assert [each.text for each in found] == ["moved 2 pods of web, api", "moved 1 pod of web"]
