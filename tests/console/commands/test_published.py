"""A recorder publishes the pools' totals, and one who sees only a namespace asks them. All on the shipped roles."""

import asyncio
import json

import pytest

from tests.console.app.driving import console as open_console
from tests.support.installed import Running, in_process
from tests.support.objects import node, pod
from tests.support.paths import ROOT
from tests.support.waiting import until

CONFIG_MAP = "/api/v1/namespaces/poolwatch/configmaps/poolwatch-pools"
OWN = [{"apiGroups": [""], "resources": ["pods", "resourcequotas"], "verbs": ["list", "watch"]}]


def asked(kubeconfig, *arguments):
    return in_process("explain", f"--kubeconfig={kubeconfig}", *arguments)


def publish(plane, text):
    plane.kubectl(
        "patch", "-n", "poolwatch", "configmap/poolwatch-pools", "-p", json.dumps({"data": {"pools.json": text}})
    )


async def look_as(narrow):
    async with open_console(kubeconfig=str(narrow)) as console:
        await console.sees("APPROXIMATE,", "s OLD", "H100 gpu ~7/16 ~9 ~6")
        await console.press("n", "4", "enter")
        await console.sees("Probably: H100 had room")


def test_one_namespace_is_told_where_gpus_are_free_and_how_old_that_is(control_plane, tmp_path):
    plane = control_plane
    for made in (
        node("rack-a1"),
        node("rack-a2"),
        pod("mine", 2, "rack-a1", "team"),
        pod("secret", 5, "rack-a2", "rival"),
    ):
        plane.create(made)
    plane.kubectl("apply", "-f", ROOT / "deploy/recorder.yaml")
    recorder = plane.kubeconfig_for_account("poolwatch", "poolwatch-recorder")
    with Running("record", "--publish", "--kubeconfig", recorder, "--db", tmp_path / "h.db") as running:
        until(lambda: "Publishing pool totals" in running.stderr)
    text = plane.request("GET", CONFIG_MAP)["data"]["pools.json"]
    assert not any(name in text for name in ("rack-a", "mine", "secret", "team", "rival"))

    narrow = plane.kubeconfig_for("narrow", OWN, "team")
    assert "Nodes cannot be read" in asked(narrow, "--gpus=4").stderr
    plane.kubectl("apply", "-f", ROOT / "deploy/pool-readers.yaml")
    answer = until(lambda: asked(narrow, "--gpus=4").stdout)
    assert answer.startswith("Probably: H100 had room for 4 GPUs ") and "approximate" in answer
    assert asked(narrow, "--gpus=4", "--contexts=all").stdout.startswith("It would probably start now in test\n")
    assert "ago: ~9 in H100" in in_process("snapshot", f"--kubeconfig={narrow}", "--contexts=all").stdout
    assert asked(narrow, "--gpus=7").stdout.startswith("Probably not")
    document = json.loads(asked(narrow, "--gpus=3", "--count=3", "--format=json").stdout)
    assert (document["fits"], document["approximate"]["fits"], document["approximate"]["pools"][0]["seats"]) == (
        None,
        True,
        3,
    )
    asyncio.run(look_as(narrow))
    assert (
        json.loads(in_process("snapshot", f"--kubeconfig={plane.kubeconfig}", "--format=json").stdout)["published"]
        is None
    )

    publish(plane, json.dumps(json.loads(text) | {"at": "2026-01-01T00:00:00Z"}))
    assert asked(narrow, "--gpus=4").stdout.startswith("Unknown: the recorder last published")
    publish(plane, text.replace('"free":9', '"free":-9'))
    assert "poolwatch/poolwatch-pools is damaged" in asked(narrow, "--gpus=4").stderr


def test_with_no_config_map_the_recorder_says_so_and_records(control_plane, tmp_path):
    control_plane.create(node("a"))
    with Running("record", "--publish", "--kubeconfig", control_plane.kubeconfig, "--db", tmp_path / "h.db") as running:
        until(lambda: "Cannot publish pool totals: it does not exist" in running.stderr)
        assert "Recording test" in running.stderr and running.process.poll() is None


@pytest.mark.parametrize("flags", [["--read-only"], ["--demo", "--metrics=0"]])
def test_publishing_needs_a_cluster_that_may_be_written_to(flags):
    done = in_process("record", "--publish", *flags)
    assert (done.returncode, "--publish writes a ConfigMap" in done.stderr) == (2, True)
