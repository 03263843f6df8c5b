"""`--contexts`, with two real control planes and a port on which nothing listens."""

import json
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.console.app.driving import console as open_console
from tests.core.builders import refused, replica
from tests.support.control_plane import ControlPlane
from tests.support.credential_plugin import ScriptedPlugin
from tests.support.daemons import free_ports
from tests.support.fault_proxy import FaultProxy
from tests.support.installed import POOLWATCH, in_process
from tests.support.objects import node, pod
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def write_contexts(path, **contexts):
    """Each is a cluster and a user."""
    config = {
        "clusters": [{"name": name, "cluster": cluster} for name, (cluster, _) in contexts.items()],
        "users": [{"name": name, "user": user} for name, (_, user) in contexts.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in contexts],
    }
    path.write_text(json.dumps(config))
    return str(path)


def way_in(kubeconfig):
    own = yaml.safe_load(kubeconfig.read_text())
    return own["clusters"][0]["cluster"], own["users"][0]["user"]


@pytest.fixture(scope="module")
def planes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    with (
        ControlPlane(folder / "east", scheduler=False, controllers=False) as east,
        ControlPlane(folder / "west", scheduler=False, controllers=False) as west,
    ):
        for made in (node("e1"), node("e2"), replica("a", 1, "e1"), replica("b", 1, "e2"), refused(pod("wide", 8))):
            east.create(made)
        west.create(node("w1"))
        yield east, west


@pytest.fixture
def kubeconfig(planes, tmp_path):
    east, west = (way_in(plane.kubeconfig) for plane in planes)
    down = west[0] | {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}, west[1]
    return f"--kubeconfig={write_contexts(tmp_path / 'config', east=east, west=west, down=down, **{'west-too': west})}"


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
    assert "H100 24 2 22 0 These totals leave out down (unread)." in table
    assert "8 east wide has waited" in table


def test_a_job_is_tried_in_each_and_commands_carry_their_context(kubeconfig):
    assert in_process("explain", kubeconfig, "--contexts=east,west", "--gpus=8").stdout.startswith(
        "It would start now in west\n"
    )
    east, west = json.loads(in_process("explain", kubeconfig, "--contexts=east,west", "wide", "--format=json").stdout)[
        "clusters"
    ]
    assert "--context=east" in east["answer"]["commands"][0]
    assert west["error"].startswith("No pod, workload or node is named wide")
    assert (west["same_job"]["fits"], "same_job" in east) == (True, False)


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


def test_snapshots_open_together_whether_saved_together_or_apart(kubeconfig, tmp_path):
    together, apart = tmp_path / "all.json", [tmp_path / f"{name}.json" for name in ("east", "west", "west-too")]
    in_process("snapshot", kubeconfig, "--contexts=all", "-o", together)
    for path in apart:
        in_process("snapshot", kubeconfig, f"--context={path.stem}", "-o", path)

    reopened = in_process("snapshot", f"--from={together}")
    assert "H100 24 2 22 0 These totals leave out down" in " ".join(reopened.stdout.split())
    assert "down is left out: It could not be read when" in reopened.stdout
    reopened = in_process("snapshot", *(f"--from={path}" for path in apart))
    assert "H100 24 2 22 0 GPUS" in " ".join(reopened.stdout.split())
    assert " is the same cluster as west" in reopened.stderr

    alone = in_process("plan", "wide", f"--from={together}", "--context=east", "--commands").stdout
    assert all("--context=east" in line for line in alone.splitlines() if line.startswith("kubectl"))
    assert "kubectl" in alone
    assert "Did you mean east" in in_process("plan", "wide", f"--from={together}", "--context=eats").stderr

    both = [f"--from={path}" for path in apart[:2]]
    assert "choose one with --context" in in_process("plan", "wide", *both).stderr
    assert in_process("plan", "wide", *both, "--context=east", "--commands").stdout.count("--context=east") == (
        alone.count("--context=east")
    )
    assert "Did you mean east" in in_process("plan", "wide", *both, "--context=eats").stderr


async def test_the_console_survives_the_loss_and_return_of_either_and_keeps_their_histories_apart(planes, tmp_path):
    east, west = planes
    config = write_contexts(tmp_path / "config", east=way_in(east.kubeconfig), west=way_in(west.kubeconfig))
    west.stop_apiserver()
    async with open_console(kubeconfig=config, contexts="all", db=tmp_path / "h.db", loaded=False) as console:
        await console.sees("1 of 2 clusters", "west DOWN", "east H100", "leave out west (down)", "14/16 H100")
        await console.press("home", "enter")
        await console.sees("west: cannot reach")
        west.start_apiserver()
        await console.sees("poolwatch 2 clusters LIVE", "22/24 H100", timeout=60)

        east.stop_apiserver()
        await console.sees("east STALE", "leave out east (stale)", "8/8 H100")
        await console.loses("wide has waited")
        west.create(pod("while-east-is-away", 2, on="w1"))
        await console.sees("6/8 H100")
        east.start_apiserver()
        await console.sees("20/24 H100", "wide has waited", timeout=60)
        assert "STALE" not in console.text and "DOWN" not in console.text
        assert console.cursor_line.startswith("▸west")

        await console.press("slash", *"west", "enter", "7", "g")
        await console.sees("poolwatch west LIVE", "NODE AND GPU", "▸w1 ")
        assert "e1" not in console.text.split()
        west.delete("Pod", "while-east-is-away")
        await console.sees("0 held")
    with closing(sqlite3.connect(tmp_path / "h.db")) as db:
        held = db.execute("SELECT c.name, p.node FROM placements p JOIN clusters c ON c.id = p.cluster").fetchall()
    assert sorted(held) == [("east", "e1"), ("east", "e2"), ("west", "w1")]


async def test_a_slow_a_forbidden_and_a_repeated_cluster_are_marked_and_hold_up_no_other(planes, tmp_path):
    east, west = planes
    nobody = west.kubeconfig_for("nobody", [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}])
    with FaultProxy(west) as proxy:
        proxy.hang()
        slow, whole = way_in(proxy.kubeconfig), way_in(east.kubeconfig)
        config = write_contexts(tmp_path / "config", a=slow, b=way_in(nobody), c=whole, d=whole)
        async with open_console(kubeconfig=config, contexts="all", loaded=False) as console:
            await console.sees(
                "1 of 3 clusters",
                "a LOADING connecting to",
                "b FORBIDDEN No permission to list",
                "d DUPLICATE It is the same cluster as c",
                "leave out a (loading), b (forbidden).",
                "14/16 H100",
            )
            await console.press("n", "4", "enter")
            await console.sees("It would start now in c", "a loading: connecting", "b forbidden: No permission")


def test_a_cluster_that_asks_for_a_sign_in_gets_the_terminal_only_on_request(planes, tmp_path):
    east, west = planes
    plugin = ScriptedPlugin(tmp_path, {"say": "Enter the code:\n", "ask": "1234", "status": {"token": west.token}})
    config = write_contexts(tmp_path / "config", east=way_in(east.kubeconfig), west=(west.cluster, plugin.user()))
    with on_terminal(POOLWATCH, "--kubeconfig", config, "--contexts=all") as terminal:
        terminal.expect("SIGN-IN")
        terminal.press("i")
        terminal.expect("Enter the code:")
        terminal.press("1234\r")
        terminal.expect("/24")
        terminal.press("q")
        assert terminal.exit_status() == 0


async def test_a_second_context_takes_over_when_the_first_loses_contact(planes, tmp_path):
    east, _ = planes
    with FaultProxy(east) as proxy:
        config = write_contexts(tmp_path / "config", a=way_in(proxy.kubeconfig), b=way_in(east.kubeconfig))
        async with open_console(kubeconfig=config, contexts="all", loaded=False) as console:
            await console.sees("b DUPLICATE It is the same cluster as a")
            until(lambda: proxy.open_watches("/pods"))
            proxy.bad_gateway()
            proxy.cut()
            await console.sees("a DUPLICATE It is the same cluster as b", "1 cluster LIVE", "14/16 H100")


async def test_the_fleet_view_is_of_the_present_as_soon_as_it_is_back(planes, tmp_path):
    east, west = planes
    config = write_contexts(tmp_path / "config", west=way_in(west.kubeconfig), east=way_in(east.kubeconfig))
    async with open_console(kubeconfig=config, contexts="west,east", loaded=False) as console:
        await console.sees("22/24 H100")
        await console.press("enter")
        west.create(pod("brief", 8, on="w1"))
        await console.sees("8 held")
        await console.press("escape")
        await console.sees("14/24 H100")
        west.delete("Pod", "brief")
        await console.sees("22/24 H100", timeout=20)
        await console.press("r")
        await console.sees("REPLAY")
        await console.press("escape")
        await console.sees("2 clusters LIVE", "22/24 H100", timeout=20)
