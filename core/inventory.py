"""Turns changes into Fleets, redoing only the nodes, pools and gangs that a change touches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from poolwatch.core import demand, node_health, records
from poolwatch.core.changes import Change, Listed, Put
from poolwatch.core.cluster import Cluster, Index, is_openrl
from poolwatch.core.constraints import Toleration
from poolwatch.core.conventions import BY_TABLE
from poolwatch.core.devices import DeviceBook, split_device
from poolwatch.core.endings import ended
from poolwatch.core.fleet import Fleet, Host, NodeState, Origin, Placement, Pool, Quota, Waiting
from poolwatch.core.gangs import GangBook, table_of
from poolwatch.core.hardware import survey
from poolwatch.core.hosts import Facts, HostBook
from poolwatch.core.placements import Placer, driver_resource, missed_placements, plugin_holdings
from poolwatch.core.quotas import gpu_quotas
from poolwatch.core.records import Key, Pod, Record
from poolwatch.core.rules import Rules
from poolwatch.core.tally import group_pools, settle, with_node
from poolwatch.core.vendors import CLASS_RESOURCE
from poolwatch.core.words import some

_Reference = tuple[str, str, str]


def _references(pod: Pod) -> Iterator[_Reference]:
    """The other records that a GPU pod's placement depends on. A whole namespace has the name ''."""
    yield "PodDisruptionBudget", pod.namespace, ""
    for ref in pod.claims:
        yield (
            ("ResourceClaim", pod.namespace, ref.claim) if ref.claim else ("ResourceClaimTemplate", pod.namespace, "")
        )
    for name in pod.volume_claims:
        yield "PersistentVolumeClaim", pod.namespace, name
    if pod.owner and is_openrl(pod.owner):
        yield "Workload", pod.namespace, pod.owner.name


class Inventory:
    """`every_gang` also lists Jobs and pod groups that ask for no GPU."""

    def __init__(self, rules: Rules | None = None, every_gang: bool = False) -> None:
        self._cluster = Cluster(rules or Rules())
        self._devices = DeviceBook(self._cluster)
        self._hosts = HostBook()
        self._gangs = GangBook(self._cluster, every_gang)
        self._on_node: Index[tuple[str, str], Key] = Index()
        self._dependants: Index[_Reference, Key] = Index()
        self._volume_users: Index[str, Key] = Index()
        self._gpu_pods: set[Key] = set()
        self._tolerated: Counter[str] = Counter()
        self._tolerating: dict[Key, tuple[Toleration, ...]] = {}
        self._repelling: set[records.Repulsion] = set()

        self._stored = 0
        self._dirty_nodes: set[str] = set()
        self._dirty_pods: set[Key] = set()
        self._dirty_quotas = False
        self._departed: dict[str, list[Pod]] = {}
        self._dropped_workloads: dict[Key, records.Workload] = {}
        self._missed_workloads: list[records.Workload] = []
        self._gaps: dict[str, float] = {}
        self._hidden: set[str] = set()

        self._states: dict[str, NodeState] = {}
        self._pools: dict[str, Pool] = {}
        self._regroup = False
        self._pending: dict[Key, Waiting] = {}
        self._queue: tuple[Waiting, ...] = ()
        self._quotas: tuple[Quota, ...] = ()
        self._unclaimed: set[Key] = set()
        self._ghosts: set[str] = set()
        self._blind: tuple[str, ...] = ()
        self._released: list[Placement] = []

    def apply(self, changes: Iterable[Change]) -> bool:
        """Returns whether any record changed. A heartbeat, for one, changes none."""
        stored = self._stored
        for change in changes:
            if change.table not in self._cluster.tables:
                continue
            if change.since is None:
                self._apply(change)
                continue
            earlier, self._dirty_nodes = self._dirty_nodes, set()
            self._apply(change)
            for name in self._dirty_nodes:
                self._gaps[name] = min(change.since, self._gaps.get(name, change.since))
            self._dirty_nodes |= earlier
        return self._stored != stored

    def take_released(self) -> list[Placement]:
        """The placements that ended in the Fleets built since the last call."""
        released, self._released = self._released, []
        return released

    def _apply(self, change: Change) -> None:
        table = self._cluster.tables[change.table]
        if isinstance(change, Listed):
            listed = {record.key: record for record in change.records}
            for key in [key for key in table if key not in listed]:
                if change.namespace not in (None, key[0]):
                    self._hidden.add(key[0])
                self._store(change.table, key, None)
            for key, record in listed.items():
                self._store(change.table, key, record)
            return
        key = change.record.key
        if isinstance(change, Put):
            self._store(change.table, key, change.record)
        elif key not in table or table[key].uid in ("", change.record.uid):
            if type(change.record) is not Record:  # A bare Record stands for an object that could not be read.
                self._store(change.table, key, change.record)
            self._store(change.table, key, None)

    def _store(self, table: str, key: Key, record: Record | None) -> None:
        stored = self._cluster.tables[table]
        before = stored.get(key)
        if before == record:
            return
        self._stored += 1
        if record is None:
            del stored[key]
        else:
            stored[key] = record
        if before is not None:
            self._index(table, before, present=False)
        if record is not None:
            self._index(table, record, present=True)
        if table == "Pod":
            self._note_departure(before, stored.get(key))
        elif isinstance(before, records.Workload) and record is None:
            self._dropped_workloads[key] = before
        elif isinstance(record, records.Workload) and record.placed_at and record.released_at:
            if before is None or (before.uid, before.placed_at) != (record.uid, record.placed_at):
                self._missed_workloads.append(record)
        elif table in BY_TABLE and getattr(before, "owner", None) != getattr(record, "owner", None):
            for reference in self._gangs.descendants(table, key):
                self._touch(self._dependants[reference])

    def _note_departure(self, before: Pod | None, now: Pod | None) -> None:
        same = before is not None and now is not None and before.uid == now.uid
        gone = [before] if before and before.holds and not same else []
        if now and now.finished and not (same and before and before.finished):
            gone.append(now)
        for pod in gone:
            if pod.node and pod.reason != node_health.ADMISSION_ERROR and self._wants_gpus(pod):
                self._departed.setdefault(pod.node, []).append(pod)

    def _wants_gpus(self, pod: Pod) -> bool:
        return demand.may_want_gpus(pod, self._cluster.rules.gpu_resources) or is_openrl(pod.owner)

    def _index(self, table: str, record: Any, present: bool) -> None:
        if table == "Pod":
            return self._index_pod(record, present)
        self._touch(self._dependants[table, record.namespace, record.name])
        self._touch(self._dependants[table, record.namespace, ""])
        if isinstance(record, records.Claim):
            self._gangs.claim_changed(record.key)
        match record:
            case records.Node() | records.Report():
                self._dirty_nodes.add(record.name)
            case records.Slice():
                self._devices.track(record, present)
            case records.DeviceTaintRule():
                self._devices.retaint()
            case records.Claim(devices=[first, *_]) | records.Workload(node=str(first)):
                node = record.node or split_device(first)[1]
                self._on_node.mark((table, node), record.key, present)
                self._dirty_nodes.update((node, *self._devices.nodes_of(first)))
            case records.DeviceClass():
                self._gangs.classes_changed()
                self._dirty_quotas = True
                self._touch(self._gpu_pods)
            case records.VolumeClaim(volume=str(volume)):
                self._volume_users.mark(volume, record.key, present)
            case records.Volume():
                for claim in self._volume_users[record.name]:
                    self._touch(self._dependants["PersistentVolumeClaim", claim[0], claim[1]])
            case records.Budget():
                self._cluster.in_namespace.mark((table, record.namespace), record.key, present)
            case records.Allowance() | records.LocalQueue():
                self._cluster.in_namespace.mark((table, record.namespace), record.key, present)
                self._gangs.allowance_changed(record.namespace)
                self._dirty_quotas = True
            case records.Group():
                self._gangs.group_changed(table, record, present)
        return None

    def _index_pod(self, pod: Pod, present: bool) -> None:
        key = pod.key
        step = 1 if present else -1
        self._gangs.pod_changed(key)
        if pod.node:
            self._on_node.mark(("Pod", pod.node), key, present)
            self._dirty_nodes.add(pod.node)
        if pod.owner and (table := table_of(pod.owner)):
            self._dependants.mark((table, pod.namespace, pod.owner.name), key, present)
        for term in pod.repels if pod.holds else ():
            self._cluster.repulsions[term] += step
        if self._wants_gpus(pod):
            (self._gpu_pods.add if present else self._gpu_pods.discard)(key)
            self._dirty_pods.add(key)
            for reference in _references(pod):
                self._dependants.mark(reference, key, present)
            for claim in demand.claims_of(self._cluster, pod) if pod.claims else ():
                self._dirty_nodes.update([claim.node] if claim.node else ())

    def _touch(self, pod_keys: Iterable[Key]) -> None:
        for key in pod_keys:
            self._dirty_pods.add(key)
            self._gangs.pod_changed(key)
            if (pod := self._cluster.pods.get(key)) and pod.node:
                self._dirty_nodes.add(pod.node)

    def fleet(self, at: float, origin: Origin) -> Fleet:
        cluster = self._cluster
        if origin.blind != self._blind:
            self._blind = origin.blind
            self._dirty_nodes.update(self._states)
            self._pools, self._regroup = {}, True
        cluster.repulsions = +cluster.repulsions
        if cluster.repulsions.keys() != self._repelling:
            self._repelling = set(cluster.repulsions)
            self._touch(self._gpu_pods)
        self._refresh_tolerated()
        self._refresh_nodes(at)
        self._refresh_pending()
        if self._gangs.refresh() or self._dirty_quotas:
            self._quotas, self._dirty_quotas = tuple(gpu_quotas(cluster, self._gangs.gangs)), False
        pools = group_pools(self._states.values() if self._regroup else (), origin, self._pools)
        self._pools, self._regroup = {pool.name: pool for pool in pools}, False
        return Fleet(
            at=at,
            origin=origin,
            rules=cluster.rules,
            pools=pools,
            nodes=dict(self._states),
            pending=self._queue,
            gangs=self._gangs.gangs,
            quotas=self._quotas,
            warnings=(*origin.warnings, *self._warnings()),
        )

    def _warnings(self) -> Iterator[str]:
        yield from sorted(self._devices.warnings.values())
        if self._ghosts and "Node" not in self._blind:
            names = some(sorted(self._ghosts))
            yield f"GPUs are held on nodes that are not in the data, and so in no pool: {names}"
        if self._unclaimed and "ResourceClaim" not in self._blind:
            names = some(sorted("/".join(key) for key in self._unclaimed))
            yield f"The ResourceClaims of {names} are not in the data, so any GPUs in them are not counted"

    def _refresh_pending(self) -> None:
        changed = False
        dirty, self._dirty_pods = self._dirty_pods, set()
        for key in dirty:
            pod = self._cluster.pods.get(key)
            waiting = demand.waiting(self._cluster, pod) if pod and not pod.node else None
            if waiting != self._pending.get(key):
                changed = True
                self._pending.pop(key, None)
                self._pending.update({key: waiting} if waiting else {})
            named = [ref.claim for ref in pod.claims if ref.claim] if pod and pod.holds else ()
            if any((key[0], name) not in self._cluster.claims for name in named):
                self._unclaimed.add(key)
            else:
                self._unclaimed.discard(key)
        if changed:
            self._queue = tuple(sorted(self._pending.values(), key=lambda w: (w.pod.created_at or 0, w.pod.key)))

    def _refresh_tolerated(self) -> None:
        for key in self._dirty_pods:
            for toleration in self._tolerating.pop(key, ()):
                self._tolerated[toleration.key] -= 1
            pod = self._cluster.pods[key] if key in self._gpu_pods else None
            if pod and not pod.finished and not demand.wants_only_other_devices(self._cluster, pod):
                self._tolerating[key] = pod.need.constraints.tolerations
                for toleration in self._tolerating[key]:
                    self._tolerated[toleration.key] += 1

    def _refresh_nodes(self, at: float) -> None:
        dirty, self._dirty_nodes = self._dirty_nodes | self._devices.refresh(), set()
        for name in dirty:
            self._hosts.learn(name, self._facts(name))
        accepted = {key for key, count in self._tolerated.items() if count}.union(self._cluster.rules.routine_taints)
        classes = self._cluster.classes.values()
        aliases = {CLASS_RESOURCE + c.name: c.extended_resource for c in classes if c.extended_resource}
        added = False
        for name in dirty | self._hosts.refresh(accepted, aliases):
            before = self._states.get(name)
            state = self._settle(name, before, at)
            (self._ghosts.add if state and not state.host.node else self._ghosts.discard)(name)
            if state == before:
                continue
            self._recount(before, state)
            if state:
                added = added or before is None
                self._states[name] = state
            else:
                del self._states[name]
        if added:
            self._states = dict(sorted(self._states.items()))
        self._released += missed_placements(self._cluster, self._hosts.hosts, self._missed_workloads)
        for scratch in (self._departed, self._dropped_workloads, self._missed_workloads, self._gaps, self._hidden):
            scratch.clear()

    def _recount(self, before: NodeState | None, state: NodeState | None) -> None:
        was, now = ([offer.supply for offer in each.offers] if each else [] for each in (before, state))
        for name in {supply.pool for supply in was + now}:
            if before and state and was == now and name in self._pools:
                self._pools[name] = with_node(self._pools[name], before, state)
            else:
                self._pools.pop(name, None)
                self._regroup = True

    def _claims_on(self, name: str) -> list[records.Claim]:
        if not self._cluster.claims:
            return []
        keys = {key for pool in {name, *self._devices.pools_on(name)} for key in self._on_node["ResourceClaim", pool]}
        claims = (self._cluster.claims[key] for key in sorted(keys))
        return [c for c in claims if c.devices and (c.node or self._devices.node_of(c.devices[0])) == name]

    def _facts(self, name: str) -> Facts | None:
        cluster = self._cluster
        node = cluster.nodes.get(("", name))
        if node is None:
            return None
        pods = [cluster.pods[key] for key in self._on_node["Pod", name] if key in self._gpu_pods]
        held = {resource for pod in pods if pod.holds for resource, _ in plugin_holdings(cluster, pod)}
        held.update(driver_resource(device) for claim in self._claims_on(name) for device in claim.devices or ())
        hardware = survey(node, self._devices.on(name), held, cluster.rules.gpu_resources)
        if not hardware.stocks:
            return None
        return Facts(node, hardware, node_health.faults(node, pods), self._devices.counters_on(name))

    def _settle(self, name: str, before: NodeState | None, at: float) -> NodeState | None:
        cluster = self._cluster
        host = self._hosts.hosts.get(name) or Host(name, cluster.nodes.get(("", name)))
        previous = before.placements if before else ()
        pods = [pod for key in self._on_node["Pod", name] if not (pod := cluster.pods[key]).finished]
        placer = Placer(cluster, host, previous)
        placements = placer.place(
            (pod for pod in pods if pod.key in self._gpu_pods),
            (cluster.workloads[key] for key in sorted(self._on_node["Workload", name])),
            ((claim, self._awaited(claim)) for claim in self._claims_on(name)),
        )
        if previous or name in self._departed:
            self._release(name, Placer(cluster, host, previous), previous, placements, at)
        report = cluster.reports.get(("", name)) or cluster.scrapes.get(("", name))
        if not host.supplies and not placements and not (report and host.node):
            return None
        placed = {(placement.namespace, placement.pod) for placement in placements}
        load: dict[str, int] = {}
        for pod in pods:
            if pod.key not in placed:
                for resource, count in pod.need.requests:
                    load[resource] = load.get(resource, 0) + count
        return settle(host, placements, load, report.report if report else None)

    def _awaited(self, claim: records.Claim) -> bool:
        users = self._dependants["ResourceClaim", claim.namespace, claim.name]
        return "Pod" in self._blind or any(not self._cluster.pods[key].finished for key in users)

    def _release(
        self,
        name: str,
        placer: Placer,
        previous: tuple[Placement, ...],
        now: tuple[Placement, ...],
        at: float,
    ) -> None:
        live = {placement.key: placement.epoch for placement in now}
        gone = {p.key: p for p in previous if p.key not in live or (p.epoch and live[p.key] not in (None, p.epoch))}
        last_seen: dict[str, Pod] = {}
        for pod in self._departed.get(name, ()):
            for placement in placer.of_pod(pod):
                last_seen[placement.key] = pod
                # A pod can come and go between two Fleets, or within a gap.
                if placement.key not in live and (pod.finished_at or not pod.finished):
                    gone.setdefault(placement.key, placement)
        for key, placement in gone.items():
            if placement.namespace not in self._hidden:
                owner = (placement.namespace, placement.workload.partition("/")[2])
                known = self._cluster.workloads.get(owner) or self._dropped_workloads.get(owner)
                workload = known if known and placement.key.startswith(known.uid) else None
                self._released.append(ended(placement, at, self._gaps.get(name), last_seen.get(key), workload))
