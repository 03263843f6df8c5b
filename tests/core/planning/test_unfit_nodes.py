"""Plans keep off the nodes that a diagnostic found wanting."""

import json
import random

from msgspec.structs import replace

from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.planning.drain import plan_drain
from poolwatch.core.planning.plans import plan_slots
from poolwatch.core.scheduling.scheduler import Scheduler
from tests.core.builders import replica
from tests.core.layouts import any_layout
from tests.support.installed import in_process
from tests.support.objects import fleet_of, node


def failing(fleet, *names):
    return replace(fleet, unfit=frozenset(names))


def test_a_drain_takes_another_node_and_holds_the_unfit_one():
    fleet = fleet_of(node("old"), node("bad", 2), node("good"), replica("web", 2, "old"))
    assert plan_drain(fleet, Scheduler(fleet.snapshot), ["old"]).moves[0].target == "bad"
    plan = plan_drain(failing(fleet, "bad"), Scheduler(fleet.snapshot), ["old"])
    assert plan.moves[0].target == "good" and "bad" in plan.procedure.steps.holds
    assert "Nothing is moved onto bad, which a diagnostic found wanting." in plan.notes


def test_an_unfit_node_can_be_drained():
    fleet = failing(fleet_of(node("bad"), node("good"), replica("web", 2, "bad")), "bad")
    plan = plan_drain(fleet, Scheduler(fleet.snapshot), ["bad"])
    assert plan.reached and not any("diagnostic" in note for note in plan.notes)


def test_no_repack_moves_a_pod_onto_one_or_makes_room_on_one():
    changed = 0
    for seed in range(15):
        layout, analyst = any_layout(random.Random(seed), 6, movers=1000), Analyst()
        fleet = fleet_of(*layout.objects())
        plans = [plan_slots(each, analyst.planner(each, "H100"), 4, None) for each in (fleet, failing(fleet, "n0"))]
        layout.replay(plans[1])
        before, after = (any("n0" in (move.target, move.placement.node) for move in plan.moves) for plan in plans)
        assert not after
        changed += before
    assert changed > 5


def test_a_command_knows_of_the_failure():
    told = json.loads(in_process("explain", "--demo", "node/h100-09", "--format=json").stdout)["fitness"]
    assert told["fit"] is False and "of its peers'" in told["reasons"][0]
    assert "Nothing is moved onto h100-09" in in_process("plan", "--demo", "--drain", "h100-06").stdout
