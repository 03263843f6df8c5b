"""The drain what-if."""

import random
from collections import Counter

from poolwatch.core.planning.drain import plan_drain
from poolwatch.core.scheduling.scheduler import Scheduler
from tests.core.builders import job, rank, replica
from tests.core.layouts import any_layout
from tests.core.scheduling.rulebook import HOST
from tests.support.objects import fleet_of, node, pod


def drain(names, *objects):
    fleet = fleet_of(*objects)
    return plan_drain(fleet, Scheduler(fleet.snapshot), names)


def test_every_pod_is_moved_to_room_elsewhere_or_is_stranded():
    seen = Counter()
    for seed in range(40):
        layout = any_layout(random.Random(seed), 6, movers=1000)
        plan = drain(["n0", "n1"], *layout.objects())
        after = layout.replay(plan)
        left = sum(len(after[n]) + len(layout.pinned[n]) for n in (0, 1))
        assert len(plan.stranded) == left and plan.reached == (not left)
        assert len(plan.moves) == len(layout.movable[0]) + len(layout.movable[1]) - len(after[0]) - len(after[1])
        seen.update(moved=len(plan.moves), stranded=left)
    assert min(seen.values()) > 20


def test_a_packing_that_strands_a_pod_is_tried_again():
    pods = [replica(f"p{number}", gpus, "n0") for number, gpus in enumerate([3, 2, 2, 2])]
    assert drain(["n0"], node("n0", 16), node("n1", 4), node("n2", 5), *pods).reached


def test_the_stranded_say_why_and_only_gangs_that_lose_a_rank_die():
    plan = drain(
        ["n1"],
        *(node("n1", 16), node("n2"), pod("bare", 1, "n1"), replica("large", 6, "n1")),
        replica("tied", 1, "n1", nodeSelector={HOST: "n1"}),
        *(job("hit"), rank("hit", 0, "n1"), rank("hit", 1, "n2")),
        *(job("spared", gpus=1), rank("spared", 0, "n2", 1), rank("spared", 1, "n2", 1)),
    )
    assert {each.placement.pod: each.reason for each in plan.stranded} == {
        "bare": "no controller",
        "hit-0": "Job",
        "large": "no room for its 6 GPUs; nearest is n2: 2 GPUs short",
        "tied": f"no other node admits it: lacks {HOST}=n1",
    }
    assert [(gang.name, gang.held) for gang in plan.gangs] == [("hit", 4)]
