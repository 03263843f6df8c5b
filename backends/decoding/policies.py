"""What limits or ties a pod: disruption budgets, priorities, namespaces, quotas and queues."""

from typing import Any

from poolwatch.backends.decoding import common
from poolwatch.backends.decoding.common import Identity, LabelSelector, Metadata, Quantities, Wire
from poolwatch.core.model import records
from poolwatch.core.model.quantity import amount


class _BudgetSpec(Wire):
    selector: LabelSelector | None = None


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] | None = None


class WireBudget(Wire):
    metadata: Identity
    spec: _BudgetSpec | None = None
    status: _BudgetStatus | None = None


def budget(wire: WireBudget) -> records.Budget:
    selector, status = wire.spec and wire.spec.selector, wire.status or _BudgetStatus()
    return records.Budget(
        **common.identity(wire.metadata),
        selector=common.label_selector(selector) if selector else None,
        allowed=status.disruptions_allowed,
        disrupted=tuple(sorted(status.disrupted_pods or ())),
    )


class WireNamespace(Wire):
    metadata: Metadata


def namespace(wire: WireNamespace) -> records.Namespace:
    return records.Namespace(
        **common.identity(wire.metadata, namespaced=False), labels=common.texts(wire.metadata.labels)
    )


class WirePriorityClass(Wire):
    metadata: Identity
    value: int = 0
    global_default: bool | None = None
    preemption_policy: str | None = None


def priority_class(wire: WirePriorityClass) -> records.PriorityClass:
    fields = common.identity(wire.metadata, namespaced=False)
    return records.PriorityClass(
        **fields, value=wire.value, default=bool(wire.global_default), preempts=wire.preemption_policy != "Never"
    )


class _QuotaBody(Wire):
    hard: Quantities | None = None
    used: Quantities | None = None
    scopes: list[str] | None = None
    scope_selector: Any = None


class WireQuota(Wire):
    metadata: Identity
    spec: _QuotaBody | None = None
    status: _QuotaBody | None = None


def quota(wire: WireQuota) -> records.ResourceQuota:
    spec, status = wire.spec or _QuotaBody(), wire.status or _QuotaBody()
    hard, used = common.amounts(status.hard or spec.hard), common.amounts(status.used)
    return records.ResourceQuota(
        **common.identity(wire.metadata),
        limits=tuple(records.Limit(name, limit, used.get(name)) for name, limit in sorted(hard.items())),
        scoped=bool(spec.scopes or spec.scope_selector),
    )


class _FlavorResource(Wire):
    name: str
    nominal_quota: str | int | float = 0
    total: str | int | float = 0


class _Flavor(Wire):
    name: str
    resources: list[_FlavorResource] | None = None


class _ResourceGroup(Wire):
    flavors: list[_Flavor] | None = None


class _QueueBody(Wire):
    resource_groups: list[_ResourceGroup] | None = None
    cluster_queue: str = ""
    flavors_reservation: list[_Flavor] | None = None
    flavors_usage: list[_Flavor] | None = None
    pending_workloads: int | None = None


class WireQueue(Wire):
    metadata: Identity
    spec: _QueueBody | None = None
    status: _QueueBody | None = None


def cluster_queue(wire: WireQueue) -> records.ClusterQueue:
    spec, status = wire.spec or _QueueBody(), wire.status or _QueueBody()
    # Reservations are what count against the quota.
    flavors = status.flavors_reservation or status.flavors_usage or ()
    used = {(f.name, r.name): amount(r.name, r.total) for f in flavors for r in f.resources or ()}
    limits = tuple(
        records.Limit(r.name, amount(r.name, r.nominal_quota), used.get((flavor.name, r.name)), flavor.name)
        for group in spec.resource_groups or ()
        for flavor in group.flavors or ()
        for r in flavor.resources or ()
    )
    fields = common.identity(wire.metadata, namespaced=False)
    return records.ClusterQueue(**fields, limits=limits, waiting=status.pending_workloads)


def local_queue(wire: WireQueue) -> records.LocalQueue:
    target = wire.spec.cluster_queue if wire.spec else ""
    return records.LocalQueue(**common.identity(wire.metadata), cluster_queue=target)
