"""The view of several clusters, on the demo and on saved files."""

import json

import pytest

from tests.console.app.driving import console as open_console
from tests.core.builders import edit, rank, refused, thing
from tests.core.gangs.jobs import queued
from tests.support.installed import in_process
from tests.support.objects import node, pod, save
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow


def demos(**flags):
    return open_console(demo=True, contexts="all", **flags)


async def to_the_cloud(console):
    """The clusters arrive in any order, and the cursor stays with the row that came first."""
    await console.sees("3 clusters DEMO", "demo-cloud NVIDIA-H100", "demo-lab NVIDIA-A100", "/304 H100-80GB-HBM3")
    await console.press("home", "j")


def files(folder, **clusters):
    paths = tuple(str(save(folder / name, *objects)) for name, objects in clusters.items())
    return open_console(files=paths, contexts="all", size=(120, 30))


async def test_keys_mean_the_cluster_under_the_cursor_and_escape_leads_back():
    async with demos() as console:
        await to_the_cloud(console)
        await console.press("3")
        await console.sees("poolwatch demo-cloud DEMO", "research/rlhf", "Esc clusters")
        await console.press("escape", "k", "3")
        await console.sees("demo DEMO")
        assert "research/rlhf" not in console.text
        await console.press("0", "g", "j", "enter")
        await console.sees("demo-lab NVIDIA-A100")
        assert "demo-cloud NVIDIA-H100" not in console.text


async def test_a_replay_is_of_one_cluster_and_ends_on_the_way_back():
    async with demos() as console:
        await to_the_cloud(console)
        await console.press("r")
        await console.sees("poolwatch demo-cloud REPLAY", "[1 Overview]")
        await console.press("0")
        await console.sees("3 clusters DEMO")
        assert console.app.main_screen.replay.at is None


async def test_a_uuid_is_found_in_any_cluster_and_a_miss_says_where_uuids_are_not_known():
    async with demos() as console:
        await console.sees("demo-lab NVIDIA-A100")
        lab = console.app.main_screen.clusters.by_context["demo-lab"].session.live
        held = next(each for each in lab.placements() if "course-hub" in each.holder)
        await console.press("H", *held.gpus[0][:12].upper(), "enter")
        await console.sees(f"demo-lab lab-a100-1 {held.gpus[0]} held by {held.holder}")
        await console.press("3")
        await console.sees("demo-lab DEMO", "course-hub")
        await console.press("escape", "H", *"GPU-none", "enter")
        await console.sees("No known UUID has GPU-none in it", "demo-cloud has 192 GPUs whose UUID is not known")
        await console.press("3")
        await console.sees("Go back, and put the cursor on a cluster's row first")
        await console.press("escape", "g")
        console.app.main_screen.run_site_command("Shell")
        await console.sees("Put the cursor on a cluster's row first")


async def test_a_gang_is_judged_elsewhere_with_its_seated_ranks_and_under_the_quota_there(tmp_path):
    declared = edit(queued("j", 3, to=None), spec={"suspend": False})
    home = [
        node("h1"),
        node("h2"),
        declared,
        rank("j", 0, "h1", 8),
        rank("j", 1, "h2", 8),
        refused(rank("j", 2, None, 8)),
    ]
    limit = {"requests.nvidia.com/gpu": "16"}
    quota = thing("v1", "ResourceQuota", "gpus") | {"status": {"hard": limit, "used": dict.fromkeys(limit, "0")}}
    small, roomy = ([*(node(f"n{n}") for n in range(count)), pod("web", 0, on="n0")] for count in (2, 3))
    async with files(tmp_path, home=home, small=small, roomy=roomy, capped=[*roomy, quota]) as console:
        await console.sees("4 clusters FILE", "j holds 16 GPUs and has waited")
        await console.press("tab", "enter")
        await console.sees("ANOTHER CLUSTER roomy fits", "small too large: even the empty", "capped quota gpus has")


async def test_a_damaged_file_is_marked_and_the_export_says_so(tmp_path):
    (tmp_path / "bad").write_text('{"kind": "NodeList", "items": [{')
    good = save(tmp_path / "good", node("a"), pod("p", 2, on="a"))
    async with open_console(files=(str(good), str(tmp_path / "bad")), contexts="all", loaded=False) as console:
        await console.sees("1 of 2 clusters", "bad UNREAD Cannot read", "6/8 H100")
        await console.press("home", "2")
        await console.sees("bad: Cannot read")
        await console.press("e", "ctrl+u", *"all.json", "enter")
        await console.sees("Wrote")
    first, second = json.loads((tmp_path / "all.json").read_text())["clusters"]
    assert (first["snapshot"]["pools"][0]["free"], second["snapshot"], "cut short" in second["error"]) == (
        6,
        None,
        True,
    )


async def test_two_clouds_that_differ_only_in_their_region_have_different_headers(tmp_path):
    names = [f"arn:aws:eks:{region}:123456789012:cluster-ml-training-prod" for region in ("us-east-1", "us-west-2")]
    paths = tuple(str(save(tmp_path / name, node("a"), pod("p", 1, on="a"))) for name in names)
    async with open_console(files=paths, contexts="all", loaded=False) as console:
        await console.sees("14/16 H100")
        await console.press("home", "enter")
        await console.sees("[1 Overview]")
        assert "east" in console.lines[0]
        await console.press("escape", "j", "enter")
        await console.sees("[1 Overview]")
        assert "west" in console.lines[0]


def test_totals_of_files_from_different_times_say_so(tmp_path):
    in_process("snapshot", "--demo", "--context=demo-lab", "-o", tmp_path / "today.json")
    text = in_process("snapshot", f"--from={ROOT}/tests/fixtures/snapshot-v1.json", "--from=today.json").stdout
    assert text.count("FILE, as of 20") == 2
    assert "These totals add up files from" in text


def test_saved_clusters_open_with_their_keys_in_another_order_and_not_from_a_page_of_markdown(tmp_path):
    saved = json.loads(in_process("snapshot", "--demo", "--contexts=demo-lab", "--format=json").stdout)
    text = json.dumps({"clusters": [dict(reversed(entry.items())) for entry in saved["clusters"]]})
    (tmp_path / "all.json").write_text(text)
    (tmp_path / "all.md").write_text(f"```json\n{text}\n```\n")
    assert "demo-lab  NVIDIA-L40S" in in_process("snapshot", "--from=all.json").stdout
    assert "a snapshot of several clusters" in in_process("snapshot", "--from=all.md").stderr
