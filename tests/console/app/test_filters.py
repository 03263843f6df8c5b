"""What `/` takes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwatch.console.multicluster import PoolIn
from poolwatch.widgets.filters import matches, read_filter
from tests.console.app.driving import console as open_console
from tests.console.app.driving import saved, still_demo
from tests.support.objects import node, pod
from tests.support.waiting import eventually

ROWS = {
    "train-0": [{"app": "train", "tier": "Gold"}],
    "serve-0": [{"app": "serve", "tier": "low", "canary": ""}],
    "book": [{}],
    "released": [],
    "a line with app=train": None,
}


@pytest.mark.parametrize(
    ("wanted", "kept"),
    [
        ("TRAIN 0", "train-0"),
        ("serve|book", "serve-0 book"),
        ("-0 serve | book", "serve-0"),
        ("!train|serve", "book released"),
        ("!e", "train-0 book"),
        ("book| !", "book"),
        ("app=train", "train-0 a"),
        ("-l app=train,tier=Gold", "train-0"),
        ("-l tier=gold", ""),
        ("-l 'app in (train, serve), !canary'", "train-0"),
        ("app in (train, serve) -0 !canary=", "train-0"),
        ("app!=train", "serve-0 book"),
        ("!app=train", "serve-0 book"),
        ("0 app=train|serve", "train-0 serve-0"),
        ("book|tier=low", "serve-0 book"),
        ("--selector=canary", "serve-0"),
        ("serve -l tier", "serve-0"),
    ],
)
def test_a_filter_keeps_these_rows(wanted, kept):
    sifted = read_filter(wanted).sift(((name, name) for name in ROWS), ROWS.get)
    assert [name.split()[0] for name in sifted] == kept.split()
    assert not read_filter(wanted).mistake


@given(st.lists(st.sampled_from([*"!|=(), \\[*'e0", "-l ", " in ", "app", "train"])).map("".join))
def test_any_text_can_be_typed_and_tables_agree_with_other_lists(wanted):
    sifted = read_filter(wanted).sift(((name, name) for name in ROWS), ROWS.get)
    assert sifted == [name for name, labels in ROWS.items() if matches(name, wanted, labels)]
    searches = [words.split() for words in read_filter(wanted).searches]
    assert all(any(all(word in name for word in words) for words in searches) for name in sifted)


async def test_selectors_narrow_every_kind_of_list_and_a_bad_one_is_asked_again(tmp_path):
    objects = (
        node("east-1", labels={"side": "east"}),
        node("west-1", product="A100"),
        pod("alpha", 1, "east-1", labels={"team": "red"}),
        pod("beta", 1, "west-1"),
        pod("gamma", 64, labels={"team": "red"}),
        pod("delta", 32),
    )
    async with saved(tmp_path, *objects) as console:
        for view, wanted, kept, dropped in (
            ("1", "side=east", "H100", "A100"),
            ("2", "team=red", "east-1", "west-1"),
            ("3", "team=red", "alpha", "beta"),
            ("4", "team=red", "gamma", "delta"),
        ):
            await console.press(view)
            await console.sees(kept, dropped)
            await console.press("/")
            console.app.main_screen.prompt.value = wanted
            await console.press("enter")
            await console.loses(dropped)
            await console.sees(kept)
        await console.press("/", *",(", "enter")
        await console.sees("is not a label selector: cannot read '('", "delta")
        assert console.app.main_screen.question


async def test_the_history_takes_alternatives_negation_and_the_labels_of_what_still_runs():
    async with still_demo() as console:
        await console.press("7")
        page = console.app.main_screen.page
        for wanted, namespaces in (
            ("serving/|vision/", {"serving", "vision"}),
            ("serving/|search/ !research|serving", {"search"}),
            ("llm-pretrain batch.kubernetes.io/job-completion-index=2", {"training"}),
        ):
            page.narrow(wanted)
            await eventually(lambda: {row.namespace for row in page.table.rows} == namespaces)  # noqa: B023
        assert len(page.table.rows) == 1
        await console.sees("A selector finds only pods that still hold GPUs")


async def test_a_selector_reads_each_clusters_own_labels():
    async with open_console(demo=True, contexts="all") as console:
        page = console.app.main_screen.page
        await eventually(lambda: len({row.context for row in page.pools.rows if isinstance(row, PoolIn)}) > 1)
        rows = [row for row in page.pools.rows if isinstance(row, PoolIn)]
        page.narrow(f"kubernetes.io/hostname={rows[-1].pool.nodes[0].name}")
        kept = [(row.context, row.pool.name) for row in page.pools.rows if isinstance(row, PoolIn)]
        assert (rows[-1].context, rows[-1].pool.name) in kept and len(kept) < len(rows)


async def test_an_empty_list_offers_the_namespace_that_may_have_been_meant():
    async with still_demo(namespace="trainig", size=(120, 24)) as screen:
        await screen.press("3")
        await screen.sees("Did you mean training")
