"""What is known of nodes and their pods, carried from one snapshot to the next and redone only where they differ."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from poolwatch.core.model.snapshot import NodeInfo, PodInfo

_Key = TypeVar("_Key", bound=Hashable)
# A pod and its node.
Bound = tuple[PodInfo, int]


class Carried:
    """A topic that is not asked for in one snapshot is forgotten in the next."""

    def __init__(self, nodes: Sequence[NodeInfo], earlier: "Carried | None") -> None:
        self._nodes = nodes
        self._known: dict[Hashable, dict[Any, Any]] = {}
        self._earlier: dict[Hashable, dict[Any, Any]] = {}
        # The nodes that differ, as they were.
        self._was: dict[int, NodeInfo] = {}
        if earlier and len(earlier._nodes) == len(nodes):
            self._earlier = earlier._known
            self._was = {number: was for number, was in enumerate(earlier._nodes) if was is not nodes[number]}

    @property
    def only_pods_differ(self) -> bool:
        return bool(self._earlier) and all(was.node is self._nodes[n].node for n, was in self._was.items())

    def notes(self, topic: Hashable) -> dict[int, Any]:
        """By node, for its user to fill in. An entry may depend on the topic, the node's number and its info alone."""
        if (found := self._known.get(topic)) is None:
            found = self._known[topic] = dict(self._earlier.get(topic, ()))
            for node in self._was if found else ():
                found.pop(node, None)
        return found

    def pods_by(self, topic: Hashable, keys_of: Callable[[PodInfo], Iterable[_Key]]) -> Mapping[_Key, list[Bound]]:
        """The bound pods that have each key, in the order of their nodes."""
        if topic not in self._known:
            earlier = self._earlier.get(topic)
            self._known[topic] = (
                _filed(enumerate(self._nodes), keys_of) if earlier is None else self._refiled(earlier, keys_of)
            )
        return self._known[topic]

    def _refiled(
        self, earlier: dict[_Key, list[Bound]], keys_of: Callable[[PodInfo], Iterable[_Key]]
    ) -> dict[_Key, list[Bound]]:
        found, was = dict(earlier), self._was
        fresh = _filed(((node, self._nodes[node]) for node in was), keys_of)
        for key in _filed(was.items(), keys_of) | fresh:
            entries = [entry for entry in found.pop(key, ()) if entry[1] not in was] + fresh.get(key, [])
            if entries:
                found[key] = sorted(entries, key=itemgetter(1))
        return found


def _filed(
    nodes: Iterable[tuple[int, NodeInfo]], keys_of: Callable[[PodInfo], Iterable[_Key]]
) -> dict[_Key, list[Bound]]:
    found: dict[_Key, list[Bound]] = {}
    for node, info in nodes:
        for pod in info.pods:
            for key in keys_of(pod):
                found.setdefault(key, []).append((pod, node))
    return found
