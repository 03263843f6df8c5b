"""Past jobs, run again."""

import json

import pytest

from poolwatch.core.words import timestamp
from tests.console.app.driving import still_demo
from tests.core.gangs.jobs import allowances, queue
from tests.core.simulation.test_forecasts import HOUR, ended
from tests.support.installed import in_process
from tests.support.objects import NOW, node, save

T = NOW - 100 * HOUR


def in_turn(**more):
    """Three jobs of a whole node arrive together, and take two hours each."""
    return [ended(f"j{n}", 8, "n1", T + n, T + 2 * n * HOUR, T + 2 * (n + 1) * HOUR, **more) for n in range(3)]


@pytest.fixture
def simulated(tmp_path):
    def ask(objects, *flags, form="json"):
        (tmp_path / "settings.toml").write_text("[prices]\nH100 = 2")
        source = ("--from", save(tmp_path / "c.json", *objects), "--settings", tmp_path / "settings.toml")
        done = in_process("simulate", *source, "--since", timestamp(T), *flags, f"--format={form}")
        return done.stderr if done.returncode else json.loads(done.stdout) if form == "json" else done.stdout

    return ask


def hours(found):
    return [round(found[name]["wait_mean_seconds"] / HOUR, 1) for name in ("actual", "baseline", "changed")]


def test_more_nodes_shorten_the_waits_and_cost_more(simulated):
    found = simulated([node("n1"), *in_turn()], "--add-nodes=H100=1")
    assert hours(found) == [2, 2, 0.7]
    assert [(found[name]["allocation"], found[name]["cost"]) for name in ("baseline", "changed")] == [
        (1, 96),
        (0.5, 192),
    ]
    assert found["changed"]["by_size"][0]["name"] == "5-8 GPUs" and len(found["changed"]["runs"]) == 9


def test_a_job_that_would_not_have_started_counts_with_its_wait(simulated):
    found = simulated([node("n1"), *in_turn()], "--add-nodes=H100=-1")
    assert (hours(found)[2], found["changed"]["started"]) == (6, 0)


def test_a_pool_is_known_by_a_word_of_its_name_that_no_other_has(simulated):
    objects = [node("n1", product="NVIDIA-H100-80GB"), node("n2", 4, "NVIDIA-A100-80GB"), *in_turn()]
    assert "With 1 more node in NVIDIA-H100-80GB," in simulated(objects, "--add-nodes=h100=1", form="table")
    assert "Did you mean NVIDIA-A100-80GB, NVIDIA-H100-80GB?" in simulated(objects, "--add-nodes=80gb=1")
    assert "given twice" in simulated(objects, "--add-nodes=h100=1", "--add-nodes=H100=2")


def test_another_quota(simulated):
    objects = [
        *map(node, ("n1", "n2", "n3")),
        *queue("a", allowances("f", 8)),
        *in_turn(labels={"kueue.x-k8s.io/queue-name": "a"}),
    ]
    assert hours(simulated(objects, "--quota=a=24")) == [2, 2, 0]


def test_packing_keeps_a_node_whole(simulated):
    small = [ended(f"s{n}", 1, f"n{n + 1}", T + n, T + n, T + 3 * HOUR, cpu="8") for n in range(2)]
    large = ended("large", 8, "n1", T + 9, T + 3 * HOUR, T + 4 * HOUR)
    assert hours(simulated([node("n1"), node("n2"), *small, large], "--packing")) == [1, 1, 0]


def test_a_higher_priority_preempts_and_its_victim_goes_on_later(simulated):
    low, high = (
        ended("low", 8, "n1", T, T, T + 4 * HOUR),
        ended("high", 8, "n2", T + HOUR, T + HOUR, T + 2 * HOUR, priority=9),
    )
    last = ended("last", 8, "n1", T + 4 * HOUR, T + 4 * HOUR, T + 9 * HOUR)
    assert hours(simulated([node("n1"), node("n2"), low, high, last], "--add-nodes=H100=-1")) == [0, 0, 0.3]


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--add-nodes=H10=1", "Did you mean H100"),
        ("--add-nodes=H100=-2", "only 1 node"),
        ("--quota=x=1", "no queue or quota x"),
        ("--quota=x=-1", "give NAME=N"),
    ],
)
def test_a_mistake_is_named(simulated, flag, said):
    assert said in simulated([node("n1"), *in_turn()], flag)


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "html"])
def test_every_form_has_the_teams_as_text(simulated, form):
    text = simulated([node("n1"), *in_turn(labels={"team": "=<b>x"})], "--add-nodes=H100=1", form=form)
    assert {"table": "=<b>x", "markdown": "\\<b", "csv": "'=<b>x", "html": "=&lt;b&gt;x"}[form] in text


async def test_the_page():
    async with still_demo() as console:
        await console.press("W")
        await console.type("+8")
        await console.press("enter")
        await console.sees("With 8 more nodes in NVIDIA-H100-80GB-HBM3, the mean wait", "BASELINE CHANGED")
