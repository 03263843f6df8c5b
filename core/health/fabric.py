"""Nodes that lack the RDMA or EFA devices that the rest of their pool has."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from poolwatch.core.model.fleet import NodeState, Pool

_FABRIC = re.compile(r"rdma/.+|vpc\.amazonaws\.com/efa|.+/.*(rdma|infiniband|roce|mlnx|hostdev).*")


@lru_cache(maxsize=1024)
def _is_fabric(resource: str) -> bool:
    return _FABRIC.fullmatch(resource) is not None


def lacking_fabric(pool: Pool) -> Iterator[tuple[NodeState, str, int, int]]:
    """Each with the resource, what it has of that, and what at least half the nodes of its type have."""
    alike: dict[str | None, list[tuple[NodeState, dict[str, int]]]] = {}
    for state in pool.nodes:
        if (node := state.host.node) and node.ready:
            alike.setdefault(node.labels.get("node.kubernetes.io/instance-type"), []).append((state, node.allocatable))
    for nodes in alike.values():
        for resource in sorted(filter(_is_fabric, set[str]().union(*(offered for _, offered in nodes)))):
            counts = Counter(offered.get(resource, 0) for _, offered in nodes)
            usual = max((count for count, often in counts.items() if 2 * often >= len(nodes)), default=0)
            yield from ((s, resource, has, usual) for s, offered in nodes if (has := offered.get(resource, 0)) < usual)
