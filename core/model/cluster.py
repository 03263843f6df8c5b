"""The records of one cluster, with the look-ups that the rules share."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

from poolwatch.core.model import records
from poolwatch.core.model.records import Group, Key, Owner, Pod
from poolwatch.core.model.rules import Rules

_K = TypeVar("_K", bound=Hashable)
_V = TypeVar("_V", bound=Hashable)
_LONGEST_CHAIN = 8
# The table of OpenRL's Workloads. Histories and snapshots name it, so it keeps the bare kind.
OPENRL_WORKLOAD = "Workload"


class Index(Generic[_K, _V]):
    """A map to sets that keeps no empty set."""

    def __init__(self) -> None:
        self._sets: dict[_K, set[_V]] = {}

    def __getitem__(self, key: _K) -> Iterable[_V]:
        return self._sets.get(key, ())

    def __contains__(self, key: _K) -> bool:
        return key in self._sets

    def mark(self, key: _K, value: _V, present: bool) -> None:
        if present:
            self._sets.setdefault(key, set()).add(value)
        elif key in self._sets:
            self._sets[key].discard(value)
            if not self._sets[key]:
                del self._sets[key]


class Cluster:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.nodes: dict[Key, records.Node] = {}
        self.pods: dict[Key, Pod] = {}
        self.slices: dict[Key, records.Slice] = {}
        self.claims: dict[Key, records.Claim] = {}
        self.templates: dict[Key, records.Claim] = {}
        self.classes: dict[Key, records.DeviceClass] = {}
        self.taint_rules: dict[Key, records.DeviceTaintRule] = {}
        self.budgets: dict[Key, records.Budget] = {}
        self.volumes: dict[Key, records.Volume] = {}
        self.volume_claims: dict[Key, records.VolumeClaim] = {}
        self.quotas: dict[Key, records.ResourceQuota] = {}
        self.cluster_queues: dict[Key, records.ClusterQueue] = {}
        self.local_queues: dict[Key, records.LocalQueue] = {}
        self.assignments: dict[Key, records.Assignment] = {}
        self.reports: dict[Key, records.Report] = {}
        self.scrapes: dict[Key, records.Report] = {}
        # The objects that declare gangs, by kind and API group.
        self.groups: defaultdict[str, dict[Key, Group]] = defaultdict(dict)
        self.tables: dict[str, dict[Key, Any]] = {
            "Node": self.nodes,
            "Pod": self.pods,
            "ResourceSlice": self.slices,
            "ResourceClaim": self.claims,
            "ResourceClaimTemplate": self.templates,
            "DeviceClass": self.classes,
            "DeviceTaintRule": self.taint_rules,
            "PodDisruptionBudget": self.budgets,
            "PersistentVolume": self.volumes,
            "PersistentVolumeClaim": self.volume_claims,
            "ResourceQuota": self.quotas,
            "ClusterQueue": self.cluster_queues,
            "LocalQueue": self.local_queues,
            OPENRL_WORKLOAD: self.assignments,
            "NodeReport": self.reports,
            "Scrape": self.scrapes,
        }
        # Keys by the namespace, for the kinds that are looked up that way.
        self.in_namespace: Index[tuple[str, str], Key] = Index()
        self.anti_affinity_terms: Counter[records.AntiAffinityTerm] = Counter()

    def group(self, namespace: str, owner: Owner) -> Group | None:
        # Owners are found by name: saved and hand-edited files often carry UIDs that do not match.
        return self.groups.get(f"{owner.kind}.{owner.group}", {}).get((namespace, owner.name))

    def outermost(self, namespace: str, owner: Owner) -> Owner:
        for _ in range(_LONGEST_CHAIN):
            group = self.group(namespace, owner)
            # Each run of a CronJob is a job of its own.
            if group is None or group.owner is None or group.owner.kind == "CronJob":
                break
            owner = group.owner
        return owner

    def workload_of(self, pod: Pod) -> str:
        if pod.owner is None:
            return f"Pod/{pod.name}"
        revision = pod.labels.get("pod-template-hash")
        if pod.owner.kind == "ReplicaSet" and revision and pod.owner.name.endswith(f"-{revision}"):
            return f"Deployment/{pod.owner.name[: -len(revision) - 1]}"
        owner = self.outermost(pod.namespace, pod.owner)
        return f"{owner.kind}/{owner.name}"


def is_job(owner: Owner | None) -> bool:
    return owner is not None and owner.kind == "Job" and owner.group == "batch"


def is_openrl(owner: Owner | None) -> bool:
    return owner is not None and owner.kind == "Workload" and owner.group == "openrl.io"
