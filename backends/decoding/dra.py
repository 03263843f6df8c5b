"""Dynamic Resource Allocation, in versions v1, v1beta2 and v1beta1."""

import sys
from collections.abc import Sequence
from typing import Any

from poolwatch.backends.decoding import common
from poolwatch.backends.decoding.common import Identity, NodeSelector, Wire, WireTaint
from poolwatch.core.model import records
from poolwatch.core.model.quantity import amount
from poolwatch.core.model.vendors import DRIVERS

_FORMS = {"mig": "partition", "amdgpu-partition": "partition", "vfio": "vfio"}


class _Attribute(Wire):
    string: str | None = None


class _Counter(Wire):
    value: str | int | float = 0


class _Counters(Wire):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Counter] | None = None


class _Device(Wire):
    name: str = ""
    basic: "_Device | None" = None  # v1beta1 nests the body here.
    attributes: dict[str, _Attribute] | None = None
    taints: list[WireTaint] | None = None
    consumes_counters: list[_Counters] | None = None
    node_name: str | None = None
    node_selector: NodeSelector | None = None


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Wire):
    driver: str
    pool: _Pool
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_Counters] | None = None


class WireSlice(Wire):
    metadata: Identity
    spec: _SliceSpec


def resource_slice(wire: WireSlice) -> records.Slice | None:
    spec = wire.spec
    if spec.driver not in DRIVERS:
        return None
    return records.Slice(
        **common.identity(wire.metadata, namespaced=False),
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        siblings=spec.pool.resource_slice_count,
        devices=tuple(_device(spec, device.name, device.basic or device) for device in spec.devices or ()),
        counters=_counters(spec.shared_counters),
    )


def _counters(sets: list[_Counters] | None) -> tuple[tuple[str, int], ...]:
    return tuple(
        (sys.intern(f"{group.counter_set or group.name}/{name}"), amount("a counter", counter.value))
        for group in sets or ()
        for name, counter in (group.counters or {}).items()
    )


def _device(spec: _SliceSpec, name: str, body: _Device) -> records.Device:
    # An attribute's name may be qualified with the driver's.
    attributes = {key.removeprefix(f"{spec.driver}/"): a.string for key, a in (body.attributes or {}).items()}
    form = _FORMS.get(attributes.get("type") or "", "gpu")
    faults = [taint for taint in map(common.taint, body.taints or ()) if taint.blocks]
    node = spec.node_name or body.node_name or common.only_node(body.node_selector or spec.node_selector)
    return records.Device(
        id=f"{spec.driver}/{spec.pool.name}/{name}",
        driver=sys.intern(spec.driver),
        node=sys.intern(node) if node else None,
        form=form,
        product=common.text(attributes.get("productName") or attributes.get("model")) or None,
        uuid=None if form == "vfio" else attributes.get("uuid") or None,  # A vfio UUID is made up.
        parent=attributes.get("parentUUID"),
        profile=attributes.get("profile") or attributes.get("partitionProfile"),
        fault=f"taint {faults[0]}" if faults else None,
        consumes=_counters(body.consumes_counters),
    )


class _Request(Wire):
    exactly: "_Request | None" = None  # v1beta1 has these fields on the request itself.
    first_available: "list[_Request] | None" = None
    device_class_name: str = ""
    allocation_mode: str | None = None
    count: int | None = None
    selectors: list[Any] | None = None
    admin_access: bool | None = None


class _Requests(Wire):
    requests: list[_Request] | None = None
    constraints: list[Any] | None = None


class _ClaimSpec(Wire):
    devices: _Requests | None = None
    spec: "_ClaimSpec | None" = None  # A template wraps the claim's spec in its own.


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: NodeSelector | None = None
    allocation_timestamp: str | None = None


class _Consumer(Wire):
    name: str = ""


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class WireClaim(Wire):
    metadata: Identity
    spec: _ClaimSpec | None = None
    status: _ClaimStatus | None = None


def claim(wire: WireClaim) -> records.Claim:
    status = wire.status or _ClaimStatus()
    allocation = status.allocation
    results = (allocation and allocation.devices and allocation.devices.results) or ()
    held = (f"{r.driver}/{r.pool}/{r.device}" for r in results if r.driver in DRIVERS and not r.admin_access)
    asked = (wire.spec and (wire.spec.spec or wire.spec).devices) or _Requests()
    requests = (_request(request, bool(asked.constraints)) for request in asked.requests or ())
    return records.Claim(
        **common.identity(wire.metadata),
        requests=tuple(request for request in requests if request),
        devices=tuple(dict.fromkeys(held)) if allocation else None,
        node=_allocated_on(allocation.node_selector, results) if allocation else None,
        consumers=tuple(consumer.name for consumer in status.reserved_for or ()),
        allocated_at=common.moment(allocation.allocation_timestamp) if allocation else None,
    )


def _allocated_on(selector: NodeSelector | None, results: Sequence[_Result]) -> str | None:
    """A hostname label can differ from the node's name, so it counts only where the devices' pool agrees."""
    node = common.only_node(selector)
    by_name = selector and any(term.match_fields for term in selector.node_selector_terms or ())
    return node if by_name or not results or node == results[0].pool else None


def _request(request: _Request, constrained: bool) -> records.DeviceRequest | None:
    alternatives = request.first_available or [request.exactly or request]
    first = alternatives[0]
    if first.admin_access:
        return None
    unevaluated = constrained or len(alternatives) > 1 or bool(first.selectors) or first.allocation_mode == "All"
    return records.DeviceRequest(first.device_class_name, max(1, first.count or 1), unevaluated)


class _Cel(Wire):
    expression: str = ""


class _ClassSelector(Wire):
    cel: _Cel | None = None


class _ClassSpec(Wire):
    selectors: list[_ClassSelector] | None = None
    extended_resource_name: str | None = None


class WireClass(Wire):
    metadata: Identity
    spec: _ClassSpec | None = None


def device_class(wire: WireClass) -> records.DeviceClass:
    spec = wire.spec or _ClassSpec()
    return records.DeviceClass(
        **common.identity(wire.metadata, namespaced=False),
        expressions=" ".join(selector.cel.expression for selector in spec.selectors or () if selector.cel),
        extended_resource=spec.extended_resource_name,
    )


class _DeviceSelector(Wire):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class _RuleSpec(Wire):
    taint: WireTaint
    device_selector: _DeviceSelector | None = None


class WireTaintRule(Wire):
    metadata: Identity
    spec: _RuleSpec


def taint_rule(wire: WireTaintRule) -> records.DeviceTaintRule:
    chosen = wire.spec.device_selector
    return records.DeviceTaintRule(
        **common.identity(wire.metadata, namespaced=False),
        selector=(chosen.driver, chosen.pool, chosen.device) if chosen else None,
        taint=common.taint(wire.spec.taint),
    )
