"""Counts a first load's GPUs before its Fleet is built. The same rules count them, from far fewer nodes and pods."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import cast

from msgspec.structs import replace

from poolwatch.core.errors import Interrupt
from poolwatch.core.gangs.workload_kinds import BY_TABLE
from poolwatch.core.inventory.builder import Inventory
from poolwatch.core.inventory.identity import reports_on
from poolwatch.core.inventory.outfit import outfit_of
from poolwatch.core.inventory.store import Store
from poolwatch.core.inventory.tally import pool_order
from poolwatch.core.model.fleet import Origin, Pool
from poolwatch.core.model.gpus.sharing import MEMORY_ONLY
from poolwatch.core.model.gpus.vendors import NEURON
from poolwatch.core.model.kube.changes import Change, Listed
from poolwatch.core.model.kube.cluster import CONTROLLERS, OPENRL_WORKLOAD, ClusterState, is_openrl
from poolwatch.core.model.kube.constraints import PodRequirements
from poolwatch.core.model.kube.queues import KUEUE_WORKLOAD
from poolwatch.core.model.kube.records import Node, Pod
from poolwatch.core.model.rules import Rules
from poolwatch.core.model.summary import PoolCount, Preview
from poolwatch.core.scheduling.demand import card_asks, may_hold_gpus

_BY_CARD = frozenset((*MEMORY_ONLY, *NEURON))
# These name nodes, or their cards.
_PARTICULAR = ("ResourceSlice", "ResourceClaim", OPENRL_WORKLOAD)
# No count depends on these, and a busy cluster has thousands of them.
UNCOUNTED = (
    *BY_TABLE,
    *CONTROLLERS,
    KUEUE_WORKLOAD,
    "PodDisruptionBudget",
    "PersistentVolume",
    "PersistentVolumeClaim",
)
_Held = tuple[tuple[str, int], ...]


def _is_sound(cluster: ClusterState, node: Node) -> bool:
    """Elsewhere it matters who holds which card."""
    working = [sum(not card.out_of_service for card in report.cards) for report in reports_on(cluster, node.name)]
    return not node.scheme and all(count == node.capacity.get("nvidia.com/gpu") for count in working)


def _held(pods: list[Pod], rules: Rules) -> _Held | None:
    """None unless only that number of whole units matters to the counts."""
    held: dict[str, int] = {}
    for pod in pods:
        if pod.claims or pod.sharing or is_openrl(pod.owner) or pod.phase == "Failed":
            return None
        for resource, count in card_asks(pod, rules.gpu_resources) if pod.holds else ():
            held[resource] = held.get(resource, 0) + count
    return tuple(sorted(held.items())) if _BY_CARD.isdisjoint(held) else None


class _Sample:
    """One node for all that are alike, one pod for all that it holds, and one for each set of tolerations."""

    def __init__(self, cluster: ClusterState) -> None:
        self.nodes: list[Node] = []
        self.pods: list[Pod] = []
        self.stands_for: Counter[str] = Counter()
        on_node: defaultdict[str | None, list[Pod]] = defaultdict(list)
        for pod in cluster.pods.values():
            on_node[pod.node].append(pod)
        first: dict[Hashable, str] = {}
        particular = any(cluster.tables[table] for table in _PARTICULAR)
        for node in cluster.nodes.values():
            name = node.name
            if (held := _held(on_node[name], cluster.rules) if _is_sound(cluster, node) else None) is not None:
                del on_node[name]
                if not particular and not reports_on(cluster, name):
                    state = node.taints, node.cordoned, node.deleting, node.ready, node.pressures, node.conditions
                    name = first.setdefault((outfit_of(node), state, held), name)
            self.stands_for[name] += 1
            if name == node.name:
                self.nodes.append(node)
                self.pods += [_holder(name, held)] if held else []
        if _held(on_node[None], cluster.rules) is not None:
            del on_node[None]
        self.pods += chain.from_iterable(on_node.values())
        left_out = (pod for pod in cluster.pods.values() if pod.node not in on_node and not pod.finished)
        by_rules = {pod.need.constraints: pod for pod in left_out}
        for pod in {rules.tolerations: pod for rules, pod in by_rules.items()}.values():
            self.pods.append(Pod(name=pod.uid, namespace="/tolerating", need=pod.need))

    def count(self, pool: Pool) -> PoolCount:
        total = held = free = 0
        for state in pool.nodes:
            offer, times = state.offer(pool.name), self.stands_for[state.name]
            total, held, free = total + times * offer.total, held + times * offer.held, free + times * offer.free
        return PoolCount(pool.name, pool.unit, total, held, free)


def _holder(node: str, held: _Held) -> Pod:
    return Pod(
        name=node, namespace="/held", uid=node, node=node, phase="Running", ready=True, need=PodRequirements(held)
    )


def preview(changes: Iterable[Change], at: float, origin: Origin, rules: Rules, interrupt: Interrupt) -> Preview | None:
    """None unless every count is known."""
    store, inventory = Store(rules), Inventory(rules, interrupt=interrupt)
    for change in changes:
        if change.table == "Pod" and isinstance(change, Listed):
            pods = cast("Sequence[Pod]", change.records)
            change = replace(change, records=[pod for pod in pods if may_hold_gpus(store.cluster, pod)])
        if change.table in ("Pod", "Node", "NodeReport", "Scrape", *_PARTICULAR):
            deque(store.apply(change), 0)
        if change.table not in (*UNCOUNTED, "Pod", "Node"):
            inventory.apply([change])
    sample = _Sample(store.cluster)
    inventory.apply([Listed("Node", sample.nodes), Listed("Pod", sample.pods)])
    fleet = inventory.fleet(at, origin)
    if not fleet.complete or any(pool.free is None for pool in fleet.pools):
        return None
    return Preview(tuple(sorted(map(sample.count, fleet.pools), key=pool_order)))
