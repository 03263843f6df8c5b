"""Nodes."""

from poolwatch.backends.decoding import common
from poolwatch.backends.decoding.common import Condition, Metadata, Quantities, Wire, WireTaint
from poolwatch.core.health.node_health import CORDON
from poolwatch.core.model.records import Node

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


class _Spec(Wire):
    unschedulable: bool | None = None
    taints: list[WireTaint] | None = None


class _Status(Wire):
    capacity: Quantities | None = None
    allocatable: Quantities | None = None
    conditions: list[Condition] | None = None


class WireNode(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def node(wire: WireNode) -> Node:
    spec, status = wire.spec or _Spec(), wire.status or _Status()
    conditions = {condition.type: condition.true for condition in status.conditions or ()}
    taints = tuple(map(common.taint, spec.taints or ()))
    return Node(
        **common.identity(wire.metadata, namespaced=False),
        labels=common.texts(wire.metadata.labels),
        capacity=common.amounts(status.capacity),
        allocatable=common.amounts(status.allocatable),
        taints=taints,
        cordoned=bool(spec.unschedulable) or any(taint.key == CORDON.key and taint.blocks for taint in taints),
        deleting=wire.metadata.deletion_timestamp is not None,
        ready=conditions.get("Ready"),
        pressures=tuple(name for name in _PRESSURES if conditions.get(name)),
    )
