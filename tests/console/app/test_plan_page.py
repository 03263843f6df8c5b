"""Plans in the console, which saves them and runs nothing."""

import shlex

from poolwatch.console.applying.plan_file import read_plan
from tests.console.app.driving import saved
from tests.core.builders import replica
from tests.support.objects import node, pod


async def test_d_on_a_node_shows_its_drain_and_enter_saves_it_with_the_apply_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    system = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "c-1"}}
    async with saved(tmp_path, system, node("a"), node("b"), replica("web", 1, "a"), pod("book", 1, "a")) as console:
        await console.press("d")
        await console.sees("Put the cursor on a node")
        await console.press("2", "d")
        await console.sees("Move default/web (1 GPU) from a to b", "the only replica", "default/book (1 GPU) on a")
        await console.press("enter")
        await console.sees("poolwatch apply")
        await console.press("y")
    *command, file = shlex.split(console.app.clipboard)
    assert command == ["poolwatch", "apply"] and [step.pod for step in read_plan(file).steps.evictions] == ["web"]
