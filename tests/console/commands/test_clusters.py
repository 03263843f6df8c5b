"""`--contexts`, with two real control planes and a port on which nothing listens."""

import json

import pytest
import yaml

from tests.core.builders import refused, replica
from tests.support.control_plane import ControlPlane
from tests.support.daemons import free_ports
from tests.support.installed import in_process
from tests.support.objects import node, pod


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    with (
        ControlPlane(folder / "east", scheduler=False, controllers=False) as east,
        ControlPlane(folder / "west", scheduler=False, controllers=False) as west,
    ):
        for made in (node("e1"), node("e2"), replica("a", 1, "e1"), replica("b", 1, "e2"), refused(pod("wide", 8))):
            east.create(made)
        west.create(node("w1"))
        config = {"clusters": [], "users": [], "contexts": []}
        for name, plane in (("east", east), ("west", west), ("west-too", west), ("down", west)):
            own = yaml.safe_load(plane.kubeconfig.read_text())
            nowhere = {"server": f"https://127.0.0.1:{free_ports(1)[0]}"} if name == "down" else {}
            config["clusters"].append({"name": name, "cluster": own["clusters"][0]["cluster"] | nowhere})
            config["users"].append({"name": name, "user": own["users"][0]["user"]})
            config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        (folder / "config").write_text(json.dumps(config))
        yield f"--kubeconfig={folder / 'config'}"


def test_clusters_fail_apart_and_one_with_two_contexts_counts_once(kubeconfig):
    done = in_process("snapshot", kubeconfig, "--contexts=all", "--format=json")
    down, east, west = json.loads(done.stdout)["clusters"]
    assert (done.returncode, down["context"], down["snapshot"], bool(down["error"])) == (0, "down", None, True)
    assert [(c["context"], c["snapshot"]["pools"][0]["free"], c["error"]) for c in (east, west)] == [
        ("east", 14, None),
        ("west", 8, None),
    ]
    assert "west-too is the same cluster as west" in done.stderr
    table = " ".join(in_process("--contexts=all", "snapshot", kubeconfig).stdout.split())
    assert "H100 24 2 22 0 These totals leave out down." in table
    assert "8 east wide has waited" in table


def test_a_job_is_tried_in_each_and_commands_carry_their_context(kubeconfig):
    assert in_process("explain", kubeconfig, "--contexts=east,west", "--gpus=8").stdout.startswith(
        "It would start now in west\n"
    )
    east, west = json.loads(in_process("explain", kubeconfig, "--contexts=east,west", "wide", "--format=json").stdout)[
        "clusters"
    ]
    assert "--context=east" in east["answer"]["commands"][0]
    assert west["error"].startswith("No waiting GPU pod is named wide")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["snapshot", "--contexts=down"], "None of the clusters could be read"),
        (["snapshot", "--contexts=east,wets"], "There is no context named 'wets'. Did you mean west"),
        (["plan", "wide", "--contexts=all"], "choose one with --context"),
    ],
)
def test_what_cannot_be_done_is_said(kubeconfig, arguments, words):
    done = in_process(*arguments, kubeconfig)
    assert (done.returncode, words in done.stderr) == (1, True)
