"""`poolwatch plan`."""

import json

import pytest

from tests.console.exports.sources import H100, INCIDENT, save_partial
from tests.support.installed import in_process
from tests.support.objects import node, pod, save


def plan(*arguments, source=INCIDENT):
    return in_process("plan", *arguments, "--from", source)


@pytest.mark.parametrize(
    ("words", "slots", "moves"),
    [
        (["training/big-8gpu"], 1, 2),
        (["--pool", H100, "--size=8"], 1, 2),
        (["--pool", H100, "--size=8", "--slots=2"], 2, 6),
        (["--pool", H100, "--size=8", "--slots=all"], 3, 10),
    ],
    ids=str,
)
def test_the_text_and_the_json_give_the_same_moves_and_commands(words, slots, moves):
    done, found = plan(*words), json.loads(plan(*words, "--format=json").stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert (found["slots"], len(found["moves"]), found["reached"]) == (slots, moves, True)
    lines = done.stdout.splitlines()
    assert lines[0].startswith(f"{moves} moves to ") and ("exact" if found["exact"] else "heuristic") in lines[0]
    table = [line.split() for line in lines if line.strip()[:1].isdigit() and len(line.split()) == 5]
    assert [(row[1], *row[3:]) for row in table] == [
        (f"{move['namespace']}/{move['pod']}", move["from"], move["to"]) for move in found["moves"]
    ]
    assert [line for line in lines if line.startswith(("kubectl", "printf", "for "))] == found["commands"] + found[
        "undo"
    ]


@pytest.mark.parametrize(
    ("words", "blocker"),
    [
        (
            ["--pool", f"{H100}/dra", "--size=8"],
            "dra-02 has 7 GPUs free: pinned by research/dra-share-a (no controller)",
        ),
        (["--pool=NVIDIA-A10", "--size=16"], "NVIDIA-A10 has only 8 GPUs free"),
        (["--pool=NVIDIA-A10", "--size=2"], "NVIDIA-A10 has nothing free outside whole slots"),
        (["a10-no-toleration"], "taint dedicated=inference:NoSchedule not tolerated"),
    ],
    ids=str,
)
def test_with_no_plan_it_says_what_blocks_one_and_exits_1(words, blocker):
    done, as_json = plan(*words), plan(*words, "--format=json")
    assert (done.returncode, as_json.returncode, done.stderr.count("\n")) == (1, 1, 1)
    assert done.stdout.startswith("No plan exists") and blocker in done.stdout and blocker in done.stderr
    found = json.loads(as_json.stdout)
    assert (found["reached"], found["moves"], found["commands"]) == (False, [], []) and blocker in found["blockers"][0]


def test_a_plan_that_falls_short_is_printed_and_exits_1():
    done = plan("--pool", H100, "--size=8", "--slots=4")
    assert done.returncode == 1 and "opens only 3 of 4 slots" in done.stderr
    assert done.stdout.startswith("10 moves to open 3 slots") and "chat allows none" in done.stdout


def test_a_pod_that_fits_needs_no_moves(tmp_path):
    done = plan("p", source=save(tmp_path / "dump", node("n1"), pod("p")))
    assert done.returncode == 0 and done.stdout.startswith("No moves are needed") and "kubectl" not in done.stdout


@pytest.mark.parametrize("words", [["waits"], ["--pool=H100", "--size=8"]], ids=str)
def test_a_partial_view_gets_no_plan(words, tmp_path):
    done = plan(*words, source=save_partial(tmp_path / "partial.json"))
    assert (done.returncode, done.stdout) == (1, "") and "free GPUs are unknown" in done.stderr


@pytest.mark.parametrize(
    ("words", "near"), [(["big8gpu"], "training/big-8gpu"), (["--pool=a10", "--size=4"], "NVIDIA-A10")], ids=str
)
def test_a_name_that_does_not_exist_gets_near_ones(words, near):
    done = plan(*words)
    assert (done.returncode, done.stdout) == (1, "") and f"Did you mean {near}?" in done.stderr


@pytest.mark.parametrize(
    "words",
    [[], ["--pool=p"], ["--size=8"], ["a/b", "--size=8"], ["a/b", "--slots=2"], ["--pool=p", "--size=0"]]
    + [["--pool=p", "--size=8", f"--slots={slots}"] for slots in ("0", "-1", "some", "²", "")],
    ids=str,
)
def test_misuse_exits_2(words):
    done = plan(*words)
    assert (done.returncode, done.stdout) == (2, "") and "Error: " in done.stderr
