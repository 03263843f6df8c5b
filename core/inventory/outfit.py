"""The part of a node that says which GPUs it has. A fleet has few that differ, so each is worked out once."""

import re
from functools import lru_cache

from poolwatch.core.model.gpus.sharing import SharedCard
from poolwatch.core.model.kube.constraints import Value
from poolwatch.core.model.kube.records import Node

# `hardware` and `stocks` see no other label.
_TELLING = re.compile(r"gpu|accelerator|instance-type|pci-10de|^nvidia\.com/mig|/cards$|\.product$")
# Machines of one type differ a little in these.
_UNEVEN = {"memory": 0, "ephemeral-storage": 0}


class Outfit(Value, frozen=True, cache_hash=True):
    labels: tuple[tuple[str, str], ...]
    capacity: tuple[tuple[str, int], ...]
    allocatable: tuple[tuple[str, int], ...]
    scheme: str
    shared_cards: tuple[SharedCard, ...]
    # Only where cards are shared, since those are named after their node.
    name: str

    def as_node(self) -> Node:
        return Node(
            name=self.name,
            labels=dict(self.labels),
            capacity=dict(self.capacity),
            allocatable=dict(self.allocatable),
            scheme=self.scheme,
            shared_cards=self.shared_cards,
        )


@lru_cache(maxsize=256)
def _telling(keys: tuple[str, ...]) -> list[str]:
    return [*filter(_TELLING.search, keys)]


def outfit_of(node: Node) -> Outfit:
    keys = _telling(tuple(node.labels))
    return Outfit(
        tuple(zip(keys, map(node.labels.__getitem__, keys), strict=True)),
        tuple((node.capacity | _UNEVEN).items()),
        tuple((node.allocatable | _UNEVEN).items()) if node.allocatable else (),
        node.scheme,
        node.shared_cards,
        node.name if node.scheme else "",
    )
