"""The NVLink domains, racks, blocks and zones of a pool, and the largest job that each level has room for."""

from collections import Counter
from typing import NamedTuple

from poolwatch.core.model.fleet import Fleet, Pool
from poolwatch.core.model.levels import LEVELS

_HOSTNAME = "kubernetes.io/hostname"


class Level(NamedTuple):
    """`largest` is the GPUs of a job on whole nodes, or on one, in the domain `best`. None if that is unknown."""

    label: str
    domains: int
    largest: int | None
    best: str | None


def level_labels(fleet: Fleet) -> list[str]:
    topologies = (*fleet.snapshot.topologies.values(), *fleet.snapshot.kai_topologies.values())
    declared = (label for topology in topologies for label in reversed(topology.levels) if label != _HOSTNAME)
    return list(dict.fromkeys((*fleet.rules.topology_labels, *declared, *LEVELS)))


def levels(fleet: Fleet, pool: Pool) -> list[Level]:
    """Those that divide the pool into domains of which some have several nodes, the narrowest first."""
    nodes = [(state.host.node.labels, state.offer(pool.name)) for state in pool.nodes if state.host.node]
    found = []
    for label in level_labels(fleet):
        offers = [(labels[label], offer.free, offer.total) for labels, offer in nodes if label in labels]
        whole = Counter(dict.fromkeys([value for value, _, _ in offers], 0))
        for value, free, total in offers:
            if free == total:
                whole[value] += free
        for value, free, _ in offers:
            if free > whole[value]:
                whole[value] = free
        if len(whole) < len(offers) and (len(whole) > 1 or len(offers) < len(nodes)):
            ((best, largest),) = whole.most_common(1)
            known = pool.free is not None
            found.append(Level(label, len(whole), largest if known else None, best if known and largest else None))
    return sorted(found, key=lambda level: -level.domains)
