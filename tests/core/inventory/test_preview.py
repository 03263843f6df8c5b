"""The counts that are shown ahead of a first Fleet are that Fleet's."""

import random

import pytest

from poolwatch.core.errors import Interrupt
from poolwatch.core.inventory.builder import Inventory
from poolwatch.core.inventory.preview import preview
from poolwatch.core.model.fleet import Origin
from poolwatch.core.model.kube.changes import Listed
from poolwatch.core.model.rules import Rules
from tests.backends.storage.scene import dropped
from tests.core.inventory.variety import NODES, any_node, any_object
from tests.support.objects import NOW, node, pod, put

ORIGIN = Origin(kind="cluster", name="test")


def listed(objects):
    tables = {}
    for change in filter(None, map(put, objects)):
        tables.setdefault(change.table, {})[change.record.key] = change.record
    return [Listed(table, [*records.values()]) for table, records in tables.items()]


def look_alikes(rng):
    for n in range(60):
        made = any_node(rng, n) if n % 2 else node("any")
        made["status"]["conditions"][0]["status"] = rng.choice(["True", "True", "False"])
        made["metadata"]["name"] = name = f"alike-{n}"
        made["metadata"].setdefault("labels", {})["rack"] = str(n)
        yield made
        yield from (pod(f"{name}-{k}", 2, name) for k in range(rng.randrange(3)))
    if rng.random() < 0.5:
        yield pod("tolerant", 1, rng.choice([None, "alike-0"]), tolerations=[{"key": "team", "operator": "Exists"}])


@pytest.mark.parametrize("seed", range(100))
def test_it_agrees_with_the_whole_fleet(seed):
    rng = random.Random(seed)
    changes = listed(
        [node("plain"), pod("no-gpu", 0, "plain"), *(any_object(rng, step) for step in range(4 + seed % 56))]
    )
    held = [pod(f"{on}-{n}", rng.choice([1, 2, 4]), on) for on in ("plain", *NODES) for n in range(rng.randrange(4))]
    changes += [*map(put, held), *map(dropped, held[:1])]
    if seed % 2:
        changes = [each for each in changes if not each.table.startswith(("Resource", "Workload"))]
        changes += map(put, look_alikes(rng))
    whole = Inventory()
    whole.apply(changes)
    fleet, early = whole.fleet(NOW, ORIGIN), preview(changes, NOW, ORIGIN, Rules(), Interrupt())
    counts = [(p.name, p.unit, p.total, p.held, p.free, p.unavailable) for p in fleet.pools]
    if all(p.free is not None for p in fleet.pools):
        assert [(p.name, p.unit, p.total, p.held, p.free, p.unavailable) for p in early.pools] == counts
    else:
        assert early is None


def test_there_is_none_where_holders_are_hidden():
    hidden = Origin(kind="cluster", name="test", unreadable=("Pod",))
    assert preview(listed([node("a")]), NOW, hidden, Rules(), Interrupt()) is None
