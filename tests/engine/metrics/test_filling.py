"""A history that a real Prometheus fills, on a real control plane."""

import json
import time
from datetime import datetime

import pytest

from poolwatch.core.words import timestamp
from tests.support.installed import in_process
from tests.support.metrics import IDLE, SPINNING, Series, store, working
from tests.support.objects import node, pod

HOUR, DAY = 3600, 86400
# The past is read a day at a time, so its place in the day must not depend on when the tests run.
END = int(time.time()) // DAY * DAY - HOUR
START = END - 30 * HOUR
MIDNIGHT = END // DAY * DAY


def hour(number):
    return START + number * HOUR


def past():
    series = Series(START, END, 60, cluster="ours")
    series.node("n1", down=(hour(20), hour(21)))
    series.node("n2")
    series.node("theirs", cluster="theirs")
    series.pod("vision", "big", "theirs", 8, hour(1), hour(9), cluster="theirs")
    # It crosses a midnight, and so is read in two parts. It hangs for its last two hours.
    series.pod("vision", "train-0", "n1", 2, hour(1), hour(27), "Failed", team="perception")
    series.pod("search", "web-5d9f-x", "n2", 1, hour(2), hour(12), owner="ReplicaSet/web-5d9f")
    series.add(
        "kube_replicaset_owner",
        {"namespace": "search", "replicaset": "web-5d9f", "owner_kind": "Deployment", "owner_name": "web"},
        lambda _: 1,
    )
    for card in range(2):
        series.card(
            "n1",
            card,
            ("vision", "train-0"),
            lambda at: working() if at < hour(25) else SPINNING,
            lasts=(hour(1), hour(27)),
        )
    # Its driver now and then reports nonsense.
    series.card(
        "n2",
        0,
        ("search", "web-5d9f-x"),
        lambda at: IDLE if at < hour(7) else IDLE | {"util": 40 if at % 1800 else 9000},
        lasts=(hour(2), hour(12)),
    )
    series.card("n2", 1, None, lambda at: {"xid": 79 * (at > hour(15))})
    return series


@pytest.fixture
def ask(control_plane, tmp_path):
    control_plane.create(node("n1"))
    control_plane.create(node("n2"))

    def asked(url, *words, since=START, until=END):
        flags = ("--kubeconfig", control_plane.kubeconfig, "--db", tmp_path / "history.db", "--prometheus", url)
        done = in_process(*words, *flags, "--format=json", "--since", timestamp(since), "--until", timestamp(until))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return asked


@pytest.mark.parametrize("flags", [(), ("--query.max-samples=4000",)], ids=["whole", "in halves"])
def test_what_was_read_is_kept_and_counts_once(ask, tmp_path, flags):
    with store(tmp_path / "store", past(), flags=flags) as url:
        first, _ = ask(url, "report")
        again, _ = ask(url, "report")
    kept, _ = ask("off", "report")
    assert first == again == kept and first["complete"] and (first["watched"], first["filled"]) == (0, 1)
    figures = [[row[key] for key in ("gpu_hours", "utilisation", "idle_hours", "hung_hours")] for row in first["rows"]]
    assert [row["name"] for row in first["rows"]] == ["vision", "search"]
    assert figures == [pytest.approx([52, 0.99, 0, 3.75], abs=0.3), pytest.approx([10, 0.2, 5, 0], abs=0.1)]
    assert [row["name"] for row in ask("off", "report", "--by=label:team")[0]["rows"]] == [
        "perception",
        "(not recorded)",
    ]

    placements, said = ask("off", "history")
    assert [(p["workload"], p["end_reason"], p["gpus"]) for p in placements] == [
        ("Job/train", "failed", ["GPU-n1-0", "GPU-n1-1"]),
        ("Deployment/web", "deleted", ["GPU-n2-0"]),
    ]
    assert "comes from Prometheus" in said
    faults, _ = ask("off", "faults")
    assert [(each["node"], each["kind"]) for each in faults] == [("n2", "xid"), ("n1", "not_ready")]


@pytest.mark.parametrize("kind", ["prometheus", "victoria-metrics"])
@pytest.mark.parametrize("step", [30, 300])
@pytest.mark.parametrize("earlier", [(), (-130,)], ids=["at midnight", "where it was last asked"])
def test_a_pod_that_ends_where_two_readings_meet_keeps_its_ending(ask, tmp_path, monkeypatch, kind, step, earlier):
    monkeypatch.setattr("poolwatch.backends.metrics.kube_state._STEPS", (step,))
    series, ends = Series(MIDNIGHT - HOUR, MIDNIGHT + HOUR), {}
    series.node("n1", gpus=200)
    for end in range(MIDNIGHT - 600, MIDNIGHT + 600, 30):
        for reason, outcome in (("deleted", None), ("failed", "Failed")):
            series.pod("vision", f"{reason}-{end}", "n1", 1, MIDNIGHT - 1800, end, outcome)
            ends[f"{reason}-{end}"] = reason, pytest.approx(end, abs=step)
    with store(tmp_path / "store", series, kind=kind) as url:
        for until in (*earlier, HOUR):
            placements, _ = ask(url, "history", since=MIDNIGHT - HOUR, until=MIDNIGHT + until)
    assert len(placements) == len(ends)
    assert {
        p["pod"]: (p["end_reason"], datetime.fromisoformat(p["released_at"]).timestamp()) for p in placements
    } == ends


def test_a_pod_that_still_runs_is_one_placement(ask, control_plane, tmp_path):
    made = control_plane.create(pod("live", 4, "n1"))
    series = Series(START, END, 60)
    series.node("n1")
    series.pod("default", "live", "n1", 4, hour(20), END + HOUR, uid=made["metadata"]["uid"])
    with store(tmp_path / "store", series) as url:
        ask(url, "report")
    flags = ("--kubeconfig", control_plane.kubeconfig, "--db", tmp_path / "history.db", "--prometheus=off")
    (only,) = json.loads(in_process("history", *flags, "--format=json").stdout)
    assert only["released_at"] is None
