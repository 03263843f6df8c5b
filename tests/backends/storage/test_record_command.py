"""The real `poolwatch record`, on the real API server."""

import contextlib
import json
import random
import signal
import socket
import sqlite3
import sys
import time

import pytest

from poolwatch.core.errors import PoolwatchError
from tests.backends.storage.churn import Churn, uid_of
from tests.backends.storage.command import answer, invoke, recording, select
from tests.backends.storage.scene import sql
from tests.backends.storage.watching import Watching, held_in, recorded
from tests.support import objects
from tests.support.control_plane import write_kubeconfig
from tests.support.waiting import until


@pytest.fixture
def log(tmp_path):
    return tmp_path / "stderr"


def ledger(db):
    return sorted((uid_of(p), p.released_at is None) for p in recorded(db))


def truth(churn):
    return sorted([(uid, True) for uid in churn.live.values()] + [(uid, False) for uid in churn.deleted])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_flushes_and_exits(control_plane, db, log, number):
    control_plane.create(objects.node("n1"))
    control_plane.create(objects.pod("a", 2, "n1"))
    with recording(log, "--kubeconfig", control_plane.kubeconfig, "--db", db, "--metrics", 0) as recorder:
        until(lambda: select(recorder.scrape(), "pool_held_gpus") == [2])
        control_plane.delete("Pod", "a")
        until(lambda: select(recorder.scrape(), "pool_held_gpus") == [0])
        assert select(recorder.scrape(), "history_failing") == [0]
        assert recorder.stop(number) == 0

    assert "http://127.0.0.1:" in recorder.said
    assert "Traceback" not in recorder.said
    assert [(p["pod"], p["end_reason"]) for p in answer("history", "--db", db)] == [("a", "deleted")]
    assert sql(db, "SELECT ended FROM watches") == [(1,)]


def until_writing(db):
    """Spins until the recorder holds the write lock. A write is over too soon for polling with pauses."""
    deadline = time.monotonic() + 60
    with contextlib.closing(sqlite3.connect(db, timeout=0, isolation_level=None)) as probe:
        while time.monotonic() < deadline:
            try:
                probe.executescript("BEGIN IMMEDIATE; ROLLBACK")
            except sqlite3.OperationalError:
                return
            # Leaves the lock free nearly all of the time.
            sum(range(5000))
    raise AssertionError("the recorder never wrote")


def test_sigkill_at_twenty_points_loses_and_doubles_nothing(control_plane, db, log):
    chance, committed = random.Random(20), {}
    churn = Churn(control_plane, seed=20, may_delete=lambda uid: uid in committed)
    flags = ("--kubeconfig", control_plane.kubeconfig, "--db", db)

    def check():
        rows = recorded(db)
        now = {uid_of(p): p for p in rows}
        assert len(now) == len(rows)
        for uid, before in committed.items():
            assert now[uid] == before or (before.released_at is None and uid in churn.deleted)
        committed.update(now)

    for point in range(20):
        with recording(log, *flags) as recorder:
            if point == 0:
                until(db.exists)  # While the tables are being made.
            else:
                churn.until(lambda: "Recording" in recorder.said)
                moment = chance.choice(["loaded", "writing", "writing", "written"])
                if moment == "writing":
                    until_writing(db)
                elif moment == "written":
                    churn.until(lambda: set(churn.live.values()) & {uid for uid, _ in ledger(db)} - committed.keys())
                if moment != "writing":
                    churn.steps(chance.randrange(12))
                    check()
            assert recorder.stop(signal.SIGKILL) == -signal.SIGKILL
        assert sql(db, "PRAGMA integrity_check") == [("ok",)]
        assert sql(db, "PRAGMA foreign_key_check") == []
        check()

    with recording(log, *flags):
        until(lambda: ledger(db) == truth(churn))
    check()
    assert len(churn.deleted) > 20


def test_consoles_and_a_recorder_share_a_file(control_plane, db, log):
    churn = Churn(control_plane, seed=3)
    with (
        recording(log, "--kubeconfig", control_plane.kubeconfig, "--db", db) as recorder,
        Watching(control_plane.kubeconfig, db) as steady,
    ):
        churn.until(lambda: "Recording" in recorder.said)
        for _ in range(2):
            with Watching(control_plane.kubeconfig, db) as passing:
                churn.until(lambda: passing.recorder.writes > 1)
        until(lambda: {uid_of(p) for p in steady.fleet.placements()} == set(churn.live.values()))
        assert recorder.stop() == 0
    assert ledger(db) == truth(churn)
    assert sql(db, "SELECT count(*) FROM clusters") == [(1,)]


def test_credentials_reach_neither_the_history_nor_the_log(control_plane, db, log, tmp_path):
    token, secret = control_plane.token, "hunter2-of-the-pod"
    reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
    plugin = {
        "apiVersion": reply["apiVersion"],
        "command": sys.executable,
        "args": ["-c", f"print({json.dumps(reply)!r})"],
        "interactiveMode": "Never",
    }
    kubeconfig = write_kubeconfig(tmp_path / "config", control_plane.cluster, {"exec": plugin})
    control_plane.create(objects.node("n1"))
    for made in (objects.pod("a", 1, "n1"), objects.pod("waits", 64)):
        made["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": secret}], "args": [secret]}
        made["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": secret}
        control_plane.create(made)

    with recording(log, "--kubeconfig", kubeconfig, "--db", db, "-vv", "--log-file", tmp_path / "log") as recorder:
        until(lambda: held_in(db) == {"a"})
        recorder.stop(signal.SIGKILL)

    assert "GET /api/v1/pods" in (tmp_path / "log").read_text()
    everything = b"".join(path.read_bytes() for path in (log, tmp_path / "log", *db.parent.iterdir()))
    assert b"waits" in everything
    assert token.encode() not in everything
    assert secret.encode() not in everything


def test_the_demo_serves_marked_gauges_and_records_nothing(log, private_home):
    with recording(log, "--demo", "--metrics", "127.0.0.1:0") as recorder:
        until(lambda: select(recorder.scrape(), "pool_gpus"))
        assert all(("simulated", "true") in key for key in recorder.scrape())
        assert recorder.stop() == 0
    assert not any(private_home.iterdir())


@pytest.mark.parametrize(
    "flags",
    [["--demo"], ["--demo", "--metrics=0"], ["--from=dump.json"], ["--metrics=everywhere"], ["--metrics=70000"]],
)
def test_misuse_records_nothing(db, flags):
    assert invoke("record", "--db", db, *flags).exit_code == 2
    assert not db.parent.exists()


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = invoke("record", "--demo", "--metrics", taken.getsockname()[1]).exception
    assert isinstance(error, PoolwatchError)
    assert "already in use" in str(error)


def test_a_file_that_is_not_a_history_stops_it_at_the_start(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine " * 100)
    kubeconfig = write_kubeconfig(tmp_path / "config", {"server": "https://127.0.0.1:1"}, {"token": "t"})
    assert "not a SQLite file" in str(invoke("record", "--kubeconfig", kubeconfig, "--db", notes).exception)
    assert notes.read_text() == "mine " * 100
