"""What must be worked out again when a record changes. Each kind has one method here that says so."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from poolwatch.core.gangs.conventions import BY_TABLE
from poolwatch.core.gangs.membership import GangBook, table_of
from poolwatch.core.inventory.devices import DeviceBook, split_device
from poolwatch.core.inventory.store import Edit
from poolwatch.core.model import records
from poolwatch.core.model.cluster import OPENRL_WORKLOAD, Cluster, Index, is_openrl
from poolwatch.core.model.records import Key, Pod
from poolwatch.core.scheduling import demand

# A table, a namespace and a name. A whole namespace has the name ''.
Reference = tuple[str, str, str]


def _references(pod: Pod) -> Iterator[Reference]:
    """The other records that a GPU pod's placement depends on."""
    yield "PodDisruptionBudget", pod.namespace, ""
    for ref in pod.claims:
        yield (
            ("ResourceClaim", pod.namespace, ref.claim) if ref.claim else ("ResourceClaimTemplate", pod.namespace, "")
        )
    for name in pod.volume_claims:
        yield "PersistentVolumeClaim", pod.namespace, name
    if pod.owner and is_openrl(pod.owner):
        yield OPENRL_WORKLOAD, pod.namespace, pod.owner.name


class Invalidation:
    """`nodes`, `pods` and `quotas` are out of date. Whoever redoes them clears them."""

    def __init__(self, cluster: Cluster, devices: DeviceBook, gangs: GangBook) -> None:
        self.nodes: set[str] = set()
        self.pods: set[Key] = set()
        self.quotas = False
        self.gpu_pods: set[Key] = set()
        # By table and node.
        self.on_node: Index[tuple[str, str], Key] = Index()
        # The GPU pods that depend on a record.
        self.dependants: Index[Reference, Key] = Index()
        self._cluster, self._devices, self._gangs = cluster, devices, gangs
        self._volume_users: Index[str, Key] = Index()
        self._by_table: dict[str, Callable[[str, Any, bool], None]] = {
            "Node": self._node,
            "NodeReport": self._node,
            "Scrape": self._node,
            "Pod": self._pod,
            "ResourceSlice": self._slice,
            "DeviceTaintRule": self._taint_rule,
            "ResourceClaim": self._claim,
            "ResourceClaimTemplate": self._claim,
            "DeviceClass": self._device_class,
            OPENRL_WORKLOAD: self._assignment,
            "PersistentVolumeClaim": self._volume_claim,
            "PersistentVolume": self._volume,
            "PodDisruptionBudget": self._budget,
            "ResourceQuota": self._quota,
            "ClusterQueue": self._quota,
            "LocalQueue": self._quota,
            **dict.fromkeys(BY_TABLE, self._group),
        }

    def notice(self, edit: Edit) -> None:
        table, (namespace, name), before, after, _ = edit
        if table != "Pod":
            self.touch(self.dependants[table, namespace, name])
            self.touch(self.dependants[table, namespace, ""])
        invalidate = self._by_table[table]
        if before is not None:
            invalidate(table, before, False)
        if after is not None:
            invalidate(table, after, True)
        if table in BY_TABLE and getattr(before, "owner", None) != getattr(after, "owner", None):
            for reference in self._gangs.descendants(table, edit.key):
                self.touch(self.dependants[reference])

    def touch(self, pod_keys: Iterable[Key]) -> None:
        for key in pod_keys:
            self.pods.add(key)
            self._gangs.pod_changed(key)
            if (pod := self._cluster.pods.get(key)) and pod.node:
                self.nodes.add(pod.node)

    def _node(self, _table: str, record: records.Record, _present: bool) -> None:
        self.nodes.add(record.name)

    def _pod(self, _table: str, pod: Pod, present: bool) -> None:
        key = pod.key
        self._gangs.pod_changed(key)
        if pod.node:
            self.on_node.mark(("Pod", pod.node), key, present)
            self.nodes.add(pod.node)
        if pod.owner and (table := table_of(pod.owner)):
            self.dependants.mark((table, pod.namespace, pod.owner.name), key, present)
        for term in pod.anti_affinity if pod.holds else ():
            self._cluster.anti_affinity_terms[term] += 1 if present else -1
        if demand.may_hold_gpus(self._cluster, pod):
            (self.gpu_pods.add if present else self.gpu_pods.discard)(key)
            self.pods.add(key)
            for reference in _references(pod):
                self.dependants.mark(reference, key, present)
            for claim in demand.claims_of(self._cluster, pod) if pod.claims else ():
                self.nodes.update([claim.node] if claim.node else ())

    def _slice(self, _table: str, record: records.Slice, present: bool) -> None:
        self._devices.track(record, present)

    def _taint_rule(self, _table: str, _rule: records.DeviceTaintRule, _present: bool) -> None:
        self._devices.retaint()

    def _claim(self, table: str, claim: records.Claim, present: bool) -> None:
        self._gangs.claim_changed(claim.key)
        if claim.devices:
            node = claim.node or split_device(claim.devices[0])[1]
            self.on_node.mark((table, node), claim.key, present)
            self.nodes.update((node, *self._devices.nodes_of(claim.devices[0])))

    def _assignment(self, table: str, assignment: records.Assignment, present: bool) -> None:
        if assignment.node is not None:
            self.on_node.mark((table, assignment.node), assignment.key, present)
            self.nodes.add(assignment.node)

    def _device_class(self, _table: str, _record: records.DeviceClass, _present: bool) -> None:
        self._gangs.classes_changed()
        self.quotas = True
        self.touch(self.gpu_pods)

    def _volume_claim(self, _table: str, claim: records.VolumeClaim, present: bool) -> None:
        if claim.volume:
            self._volume_users.mark(claim.volume, claim.key, present)

    def _volume(self, _table: str, volume: records.Volume, _present: bool) -> None:
        for namespace, name in self._volume_users[volume.name]:
            self.touch(self.dependants["PersistentVolumeClaim", namespace, name])

    def _budget(self, table: str, budget: records.Budget, present: bool) -> None:
        self._cluster.in_namespace.mark((table, budget.namespace), budget.key, present)

    def _quota(self, table: str, record: records.Record, present: bool) -> None:
        self._cluster.in_namespace.mark((table, record.namespace), record.key, present)
        self._gangs.quota_changed(record.namespace)
        self.quotas = True

    def _group(self, table: str, group: records.Group, present: bool) -> None:
        self._gangs.group_changed(table, group, present)
