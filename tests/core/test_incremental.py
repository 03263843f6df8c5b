"""An inventory that follows changes one by one agrees with one that is built afresh."""

import random

import pytest
from msgspec.structs import replace

from poolwatch.core.changes import Drop, Listed
from poolwatch.core.fleet import Origin
from poolwatch.core.inventory import Inventory
from tests.core import builders as b
from tests.core.variety import any_object
from tests.support.objects import NOW, node, pod, put

ORIGIN = Origin(kind="file", name="test")


def following(*objects):
    inventory = Inventory()
    inventory.apply(map(put, objects))
    inventory.fleet(NOW, ORIGIN)
    return inventory


def assert_same(kept, stored):
    fresh = Inventory()
    fresh.apply(stored.values())
    expected = fresh.fleet(NOW, ORIGIN)
    # A placement outlives its wiped claim on purpose, which a fresh inventory cannot know.
    new = {placement.key for placement in expected.placements()}
    if any(p.devices and p.pod and p.key not in new for p in kept.placements()):
        kept, expected = (replace(fleet, nodes={}, pools=(), warnings=()) for fleet in (kept, expected))
    for field in ("nodes", "pools", "pending", "gangs", "quotas", "warnings"):
        assert getattr(kept, field) == getattr(expected, field), field
    for pool in kept.pools:
        assert pool.total == pool.held + pool.free + pool.unavailable
        assert min(pool.held, pool.free, pool.unavailable) >= 0


@pytest.mark.parametrize("seed", range(40))
def test_following_changes_gives_the_same_fleet_as_starting_afresh(seed):
    rng = random.Random(seed)
    inventory, stored = Inventory(), {}
    for step in range(150):
        roll = rng.random()
        if roll < 0.75 or not stored:
            change = put(any_object(rng, step))
            stored[change.table, change.record.key] = change
        elif roll < 0.97:
            gone = stored.pop(rng.choice(list(stored)))
            change = Drop(gone.table, gone.record)
        else:
            table, _ = rng.choice(list(stored))
            stored = {key: kept for key, kept in stored.items() if key[0] != table or rng.random() < 0.7}
            change = Listed(table, [kept.record for kept in stored.values() if kept.table == table], since=NOW - 5)
        inventory.apply([change])
        if rng.random() < 0.5:
            assert_same(inventory.fleet(NOW, ORIGIN), stored)


def test_a_change_leaves_other_pools_untouched():
    inventory = following(node("n1"), node("n2", 4, "A10"))
    before = inventory.fleet(NOW, ORIGIN).pools
    inventory.apply([put(pod("p", 1, "n1"))])
    after = inventory.fleet(NOW, ORIGIN).pools
    assert (after[0].held, after[1] is before[1]) == (1, True)
    assert not inventory.apply([put(node("n1"))])


def test_a_finished_pod_is_released_once_at_its_own_time():
    inventory = following(node("n1"), pod("p", 1, "n1"))
    done = put(b.ended(pod("p", 1, "n1")))
    for change in (done, Drop(done.table, done.record)):
        inventory.apply([change])
        inventory.fleet(NOW, ORIGIN)
    assert [(p.released_at, p.end_reason, p.approximate) for p in inventory.take_released()] == [
        (NOW - 600, "succeeded", False)
    ]


def test_a_pod_that_went_during_a_gap_has_an_approximate_end():
    inventory = following(node("n1"), pod("p", 1, "n1"))
    inventory.apply([Listed("Pod", [], since=NOW + 10)])
    inventory.fleet(NOW + 60, ORIGIN)
    assert [(p.released_after, p.released_at) for p in inventory.take_released()] == [(NOW + 10, NOW + 60)]
