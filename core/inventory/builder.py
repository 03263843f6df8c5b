"""Turns changes into Fleets, redoing only the nodes, pools and gangs that a change touches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.core.errors import Interrupt
from poolwatch.core.gangs.membership import GangBook
from poolwatch.core.gangs.quotas import gpu_quotas
from poolwatch.core.health import gpu_stack, node_health
from poolwatch.core.health.pod_health import was_evicted
from poolwatch.core.health.rejections import rejections
from poolwatch.core.inventory import setbacks
from poolwatch.core.inventory.devices import DeviceBook
from poolwatch.core.inventory.hardware import survey
from poolwatch.core.inventory.hosts import Facts, HostBook
from poolwatch.core.inventory.identity import report_on
from poolwatch.core.inventory.invalidation import Invalidation
from poolwatch.core.inventory.layered import Layered
from poolwatch.core.inventory.outfit import Outfit, outfit_of
from poolwatch.core.inventory.placements import Placer, driver_resource, plugin_holdings
from poolwatch.core.inventory.releases import Releases
from poolwatch.core.inventory.snapshots import SnapshotBook
from poolwatch.core.inventory.stocks import cards_shown
from poolwatch.core.inventory.store import Store
from poolwatch.core.inventory.tally import group_pools, settle, with_node
from poolwatch.core.model.fleet import Fleet, Host, NodeState, Origin, Placement, Pool, Quota, Setback, Waiting
from poolwatch.core.model.gpus.vendors import CLASS_RESOURCE
from poolwatch.core.model.kube import dra
from poolwatch.core.model.kube.changes import Change
from poolwatch.core.model.kube.cluster import CONTROLLERS, OPENRL_WORKLOAD
from poolwatch.core.model.kube.constraints import Constraints
from poolwatch.core.model.kube.records import Key, Node, Pod
from poolwatch.core.model.kube.snapshot import TABLES
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.model.rules import Rules
from poolwatch.core.planning.bottlenecks import Bottlenecks, bottlenecks
from poolwatch.core.planning.movability import Movabilities
from poolwatch.core.scheduling import demand
from poolwatch.core.wording.verdicts import pod_names
from poolwatch.core.words import some


class _Residents(NamedTuple):
    """Of one node, in the order of their keys."""

    pods: list[Pod]
    gpu_pods: list[Pod]


class Inventory:
    """`every_gang` also lists Jobs and pod groups that ask for no GPU, and groups of one.

    Once it has been interrupted, it is of no more use.
    """

    def __init__(
        self, rules: Rules | None = None, every_gang: bool = False, interrupt: Interrupt | None = None
    ) -> None:
        self._interrupt = interrupt or Interrupt()
        self._store = Store(rules or Rules())
        self._cluster = self._store.cluster
        self._devices = DeviceBook(self._cluster)
        self._hosts = HostBook()
        self._gangs = GangBook(self._cluster, every_gang)
        self._invalid = Invalidation(self._cluster, self._devices, self._gangs)
        self._releases = Releases(self._cluster, self._invalid.nominated)
        self._snapshots = SnapshotBook(self._cluster)

        self._tolerated: Counter[str] = Counter()
        self._tolerating: dict[Key, Constraints] = {}
        self._states: dict[str, NodeState] = {}
        self._pools: dict[str, Pool] = {}
        self._regroup = False
        self._pending: dict[Key, Waiting] = {}
        self._queue: tuple[Waiting, ...] = ()
        self._quotas: tuple[Quota, ...] = ()
        self._bottlenecks = Bottlenecks()
        self._unclaimed: set[Key] = set()
        self._evicted: set[Key] = set()
        self._refused: tuple[Setback, ...] = ()
        self._pods: Layered[Key, Pod] = Layered({})
        self._edited_pods: list[Key] = []
        self._ghosts: set[str] = set()
        self._unreadable: tuple[str, ...] = ()
        # Kinds of which a file has no object, and so may have been left out of it.
        self._unsaved: set[str] = set()

    def apply(self, changes: Iterable[Change]) -> bool:
        """Returns whether any record changed. A heartbeat, for one, changes none."""
        changed, invalid = False, self._invalid
        for change in changes:
            earlier, invalid.nodes = invalid.nodes, set()
            for edit in self._store.apply(change):
                self._interrupt.check()
                changed = True
                if edit.table == "Pod":
                    self._edited_pods.append(edit.key)
                invalid.notice(edit)
                self._releases.notice(edit)
            if change.since is not None:
                self._releases.notice_gap(invalid.nodes, change.since)
            earlier |= invalid.nodes
            invalid.nodes = earlier
        return changed

    def take_released(self) -> list[Placement]:
        """The placements that ended in the Fleets built since the last call."""
        return self._releases.take()

    def fleet(self, at: float, origin: Origin) -> Fleet:
        cluster = self._cluster
        if origin.unreadable != self._unreadable:
            self._unreadable = origin.unreadable
            self._invalid.nodes.update(self._states, (name for _, name in cluster.nodes))
            self._pools, self._regroup = {}, True
        saved = origin.kind == "file"
        unsaved = {kind for kind in ("Pod", "ResourceSlice") if saved and not cluster.tables[kind]}
        if unsaved != self._unsaved:
            self._unsaved = unsaved
            self._invalid.nodes.update(name for _, name in cluster.nodes)
        listed = frozenset(cluster.seen.intersection(TABLES).difference(origin.unreadable))
        moved = "Node" in self._invalid.tables or origin.release not in (None, cluster.release)
        if (moved and cluster.learn_platform(cluster.nodes.values(), origin.release)) or listed != cluster.listed:
            cluster.listed = listed
            self._gangs.classes_changed()
        self._invalid.settle()
        if (requeued := self._gangs.refresh()) or self._invalid.quotas:
            self._quotas, self._invalid.quotas = tuple(gpu_quotas(cluster, self._gangs.gangs)), False
        if requeued or not self._invalid.tables <= {"Pod", "Node"}:
            before, self._bottlenecks = self._bottlenecks, bottlenecks(cluster, self._gangs.gangs)
            self._invalid.touch_namespaces(self._bottlenecks.namespaces_unlike(before))
        if self._edited_pods:
            self._pods, self._edited_pods = self._pods.like(cluster.pods, self._edited_pods), []
        self._refresh_tolerated()
        self._refresh_nodes(at)
        self._refresh_pending()
        pools = group_pools(self._states.values() if self._regroup else (), origin, self._pools)
        self._pools, self._regroup = {pool.name: pool for pool in pools}, False
        tables, self._invalid.tables = self._invalid.tables, set()
        self._refused = self._refused if tables.isdisjoint(CONTROLLERS) else tuple(setbacks.refused(cluster))
        return Fleet(
            pods=self._pods,
            setbacks=(*self._refused, *setbacks.evictions(cluster, self._evicted)),
            snapshot=self._snapshots.snapshot(tables, self._invalid.nominated, self._devices.published),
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
        if self._ghosts and "Node" not in self._unreadable:
            names = some(sorted(self._ghosts))
            yield f"GPUs are held on nodes that are not in the data, and so in no pool: {names}"
        if self._unclaimed and "ResourceClaim" not in self._unreadable:
            names = some(sorted("/".join(key) for key in self._unclaimed))
            yield f"The ResourceClaims of {names} are not in the data, so any GPUs in them are not counted"

    def _refresh_pending(self) -> None:
        changed = False
        dirty, self._invalid.pods = self._invalid.pods, set()
        for key in dirty:
            pod = self._cluster.pods.get(key)
            waiting = demand.waiting(self._cluster, pod) if pod and not pod.node else None
            if waiting != self._pending.get(key):
                changed = True
                self._pending.pop(key, None)
                self._pending.update({key: waiting} if waiting else {})
            (self._evicted.add if pod and was_evicted(pod) else self._evicted.discard)(key)
            named = [ref.claim for ref in pod.claims if ref.claim] if pod and pod.holds else ()
            if any((key[0], name) not in self._cluster.claims for name in named):
                self._unclaimed.add(key)
            else:
                self._unclaimed.discard(key)
        if changed:
            self._queue = tuple(sorted(self._pending.values(), key=lambda w: (w.pod.created_at or 0, w.pod.key)))

    def _refresh_tolerated(self) -> None:
        changes: Counter[Constraints] = Counter()
        for key in self._invalid.pods:
            if rules := self._tolerating.pop(key, None):
                changes[rules] -= 1
            pod = self._cluster.pods[key] if key in self._invalid.gpu_pods else None
            if pod and not pod.finished and not demand.wants_only_other_devices(self._cluster, pod):
                rules = self._tolerating[key] = pod.need.constraints
                changes[rules] += 1
        for rules, count in changes.items():
            for toleration in rules.tolerations:
                self._tolerated[toleration.key] += count

    def _refresh_nodes(self, at: float) -> None:
        dirty, self._invalid.nodes = self._invalid.nodes | self._devices.refresh(), set()
        residents = {name: self._residents(name) for name in dirty}
        for name in dirty:
            self._interrupt.check()
            self._hosts.learn(name, self._facts(name, residents[name]))
        accepted = {key for key, count in self._tolerated.items() if count}.union(self._cluster.rules.routine_taints)
        classes = self._cluster.classes.values()
        aliases = {CLASS_RESOURCE + c.name: c.extended_resource for c in classes if c.extended_resource}
        added, movabilities = False, Movabilities(self._cluster, self._bottlenecks)
        for name in dirty | self._hosts.refresh(accepted, aliases):
            self._interrupt.check()
            before = self._states.get(name)
            everyone, gpu_pods = residents.get(name) or self._residents(name)
            pods = [pod for pod in everyone if not pod.finished]
            state = self._settle(name, before, _Residents(pods, gpu_pods), movabilities, at)
            self._snapshots.learn(name, state, pods)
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
        self._releases.finish(self._hosts.hosts, lambda key: (OPENRL_WORKLOAD, *key) in self._invalid.dependants, at)

    def _residents(self, name: str) -> _Residents:
        pods, keys, gpu_pods = self._cluster.pods, sorted(self._invalid.on_node["Pod", name]), self._invalid.gpu_pods
        return _Residents([pods[key] for key in keys], [pods[key] for key in keys if key in gpu_pods])

    def _recount(self, before: NodeState | None, state: NodeState | None) -> None:
        was, now = ([offer.supply for offer in each.offers] if each else [] for each in (before, state))
        for name in {supply.pool for supply in was + now}:
            if before and state and was == now and name in self._pools:
                self._pools[name] = with_node(self._pools[name], before, state)
            else:
                self._pools.pop(name, None)
                self._regroup = True

    def _claims_on(self, name: str) -> list[dra.Claim]:
        if not self._cluster.claims:
            return []
        keys = {
            key
            for pool in {name, *self._devices.pools_on(name)}
            for key in self._invalid.on_node["ResourceClaim", pool]
        }
        claims = (self._cluster.claims[key] for key in sorted(keys))
        return [c for c in claims if c.devices and (c.node or self._devices.node_of(c.devices[0])) == name]

    def _facts(self, name: str, residents: _Residents) -> Facts | None:
        cluster = self._cluster
        node = cluster.nodes.get(("", name))
        if node is None:
            return None
        everyone, pods = residents
        held = {resource for pod in pods if pod.holds for resource, _ in plugin_holdings(cluster, pod)}
        held.update(driver_resource(device) for claim in self._claims_on(name) for device in claim.devices or ())
        outfit, extra = outfit_of(node), cluster.rules.gpu_resources
        hardware = survey(outfit, self._devices.on(name), frozenset(held), extra, self._shown(node, outfit, everyone))
        if not hardware.stocks:
            return None
        faults, cautions = node_health.faults(node, cluster.rules.health_conditions), tuple[Fault, ...]()
        if rejected := rejections(pods, partial(demand.gpus_asked, cluster)):
            whole = rejected.kind is FaultKind.REJECTIONS
            faults, cautions = (*faults, *[rejected] * whole), (rejected,) * (not whole)
        by_plugin = [stock for stock in hardware.stocks if not stock.resources[0].startswith(CLASS_RESOURCE)]
        offers_none = by_plugin and node.ready and not any(stock.allocatable for stock in hardware.stocks)
        if offers_none or (node.cordoned and gpu_stack.is_upgrading(node)):
            faults += (gpu_stack.outage(node, everyone, self._sees_pods(), cluster.daemon_sets.values()),)
        elif any(s.allocatable < s.capacity for s in by_plugin) and (blamed := gpu_stack.culprit(everyone)):
            hardware = replace(hardware, notes=(*hardware.notes, f"its GPU stack is in trouble: {blamed}"))
        if unasked := [pod for pod in everyone if pod.sees_gpus and not pod.finished]:
            note = f"its GPUs are visible to {pod_names(pod.key for pod in unasked)}, which asked for none"
            hardware = replace(hardware, notes=(*hardware.notes, note))
        return Facts(node, hardware, faults, self._devices.counters_on(name), cautions)

    def _sees_pods(self) -> bool:
        return "Pod" not in self._unsaved and "Pod" not in self._unreadable

    def _shown(self, node: Node, outfit: Outfit, pods: list[Pod]) -> int | None:
        """Cards that a DRA driver may be publishing out of sight are not missing."""
        report = self._cluster.reports.get(node.key)
        profiled = len(report.report.profile.gpus) if report and report.report.profile else 0
        shown = cards_shown(outfit, profiled)
        if shown is None or node.capacity.get("nvidia.com/gpu"):
            return shown
        unseen = "ResourceSlice" in self._unsaved and gpu_stack.runs_dra_driver(pods)
        return None if unseen or "ResourceSlice" in self._unreadable else shown

    def _settle(
        self, name: str, before: NodeState | None, residents: _Residents, movabilities: Movabilities, at: float
    ) -> NodeState | None:
        cluster = self._cluster
        host = self._hosts.hosts.get(name) or Host(name, cluster.nodes.get(("", name)))
        previous = before.placements if before else ()
        placer = Placer(cluster, host, previous, movabilities)
        placements = placer.place(
            [pod for pod in residents.gpu_pods if not pod.finished],
            (cluster.assignments[key] for key in sorted(self._invalid.on_node[OPENRL_WORKLOAD, name])),
            ((claim, self._awaited(claim)) for claim in self._claims_on(name)),
        )
        self._releases.compare(host, previous, placements, at)
        report = report_on(cluster, name)
        if not host.supplies and not placements and not (report and host.node):
            return None
        placed = {(placement.namespace, placement.pod) for placement in placements}
        load: dict[str, int] = {}
        for pod in residents.pods:
            if (pod.namespace, pod.name) not in placed:
                for resource, count in pod.need.requests:
                    load[resource] = load.get(resource, 0) + count
        return settle(host, placements, load, report)

    def _awaited(self, claim: dra.Claim) -> bool:
        users = self._invalid.dependants["ResourceClaim", claim.namespace, claim.name]
        return not self._sees_pods() or any(not self._cluster.pods[key].finished for key in users)
