"""Held, free and unavailable, from hosts and placements. Live view and replay both count here."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain

from msgspec.structs import replace

from poolwatch.core.health.broken_cards import broken_cards, idle_broken
from poolwatch.core.model.fleet import Availability, Host, NodeCapacity, NodeState, Origin, Placement, Pool
from poolwatch.core.model.gpus.sharing import SLACK
from poolwatch.core.model.gpus.telemetry import NodeReport
from poolwatch.core.model.gpus.vendors import CLASS_RESOURCE, NEURON_CORE
from poolwatch.core.model.kube.dra import Device
from poolwatch.core.model.kube.records import Node
from poolwatch.core.model.summary import PoolCount

_NO_LIMIT = 2**31


def spare_after(node: Node, requests: Iterable[tuple[str, int]]) -> dict[str, int]:
    spare = dict(node.allocatable or node.capacity)
    spare.setdefault("pods", _NO_LIMIT)
    for name, count in requests:
        spare[name] = spare.get(name, 0) - count
    return spare


def settle(host: Host, placements: tuple[Placement, ...], load: dict[str, int], report: NodeReport | None) -> NodeState:
    if host.node is None:
        return NodeState(host, (), placements, load, {}, report)
    # A pod with GPUs of several kinds has a placement for each.
    needs = {(p.namespace, p.pod): p.movability.need for p in placements if p.pod is not None}
    spare = spare_after(host.node, chain(load.items(), *(need.requests for need in needs.values())))
    usable = not host.node.cordoned and not host.faults
    offers = (_offer(host, supply, placements, usable, report) for supply in host.supplies)
    return NodeState(host, tuple(offer for offer in offers if offer.total), placements, load, spare, report)


def _offer(
    host: Host, supply: NodeCapacity, placements: tuple[Placement, ...], usable: bool, report: NodeReport | None
) -> Availability:
    portions = 0.0
    taken: set[str] = set()
    for placement in placements:
        if placement.pool == supply.pool:
            taken.update(placement.devices)
            # Cores are given out device by device. A fraction of an unknown card may be of any.
            packed = placement.fraction if placement.resource == NEURON_CORE else None
            portions += 0 if placement.devices else placement.count * (packed or 1)
    held = math.ceil(portions - SLACK) + len(taken)
    shared = (host.node and host.node.scheme and supply.devices) or any(p.fraction for p in placements)
    if supply.unexplained or (shared and supply.capacity):
        held = min(held, supply.capacity)
    room = supply.allocatable - held
    blocked: tuple[tuple[str, str], ...] = ()
    if supply.devices:
        reasons = dict(broken_cards(host, report))
        blocked = _blocked_devices(host, supply, {device for p in placements for device in p.devices}, reasons)
    unbroken = max(0, supply.capacity - held - len(blocked))
    gone = min(len(idle_broken(host, supply, placements, report)), unbroken)
    by_claim = supply.devices and supply.resources[0].startswith(CLASS_RESOURCE)
    if supply.devices or gone:
        room = unbroken - gone if by_claim else min(room, unbroken - gone)
    return Availability(
        supply, max(supply.capacity, held), held, max(0, room), usable and not supply.taints, blocked, gone
    )


def _blocked_devices(
    host: Host, supply: NodeCapacity, taken: set[str], broken: Mapping[str | None, str]
) -> tuple[tuple[str, str], ...]:
    held = [device for other in host.supplies for device in other.devices if device.id in taken]
    drawn: Counter[str] = Counter()
    for device in held:
        drawn.update(dict(device.consumes))
    limits = dict(supply.counters)

    def overlaps(device: Device) -> bool:
        if any(drawn[name] and drawn[name] + count > limits.get(name, 0) for name, count in device.consumes):
            return True
        return any(
            (device.parent is not None and device.parent == other.uuid)
            or (other.parent is not None and other.parent == device.uuid)
            for other in held
        )

    idle = (device for device in supply.devices if device.id not in taken)
    reasons = (
        (d.id, d.fault or broken.get(d.parent or d.uuid or "") or ("overlaps a held device" if overlaps(d) else None))
        for d in idle
    )
    return tuple((device, reason) for device, reason in reasons if reason)


def sum_pool(name: str, nodes: tuple[NodeState, ...], origin: Origin) -> Pool:
    total = held = free = largest = 0
    resources: set[tuple[str, ...]] = set()
    adopted = []
    for state in nodes:
        offer = state.offer(name)
        total += offer.total
        held += offer.held
        if offer.open:
            free += offer.room
            largest = max(largest, offer.room)
        resources.add(offer.supply.resources)
        if offer.supply.unlabelled_as:
            adopted.append(state.name)
    names = tuple(dict.fromkeys(resource for group in sorted(resources) for resource in group))
    by_claim = any(resource.startswith(CLASS_RESOURCE) for resource in names)
    needed = ("Pod", "ResourceClaim", "ResourceSlice") if by_claim else ("Pod",)
    known = not any(kind in origin.unreadable for kind in needed) and not nodes[0].offer(name).supply.unexplained
    return Pool(
        name=name,
        unit=nodes[0].offer(name).supply.unit,
        resources=names,
        nodes=nodes,
        adopted=tuple(adopted),
        total=total,
        held=held,
        free=free if known else None,
        unavailable=total - held - free,
        largest_free=largest if known else None,
    )


def with_node(pool: Pool, before: NodeState, state: NodeState) -> Pool:
    """The pool after a change to one node that leaves its supply as it was. Nodes are in name order."""
    index = bisect_left(pool.nodes, state.name, key=lambda node: node.name)
    nodes = [*pool.nodes]
    nodes[index] = state
    was, now = before.offer(pool.name), state.offer(pool.name)
    largest = pool.largest_free
    if largest is not None and now.free < was.free == largest:
        frees = (node.offer(pool.name).free for node in nodes)
        largest = largest if largest in frees else max(node.offer(pool.name).free for node in nodes)
    return replace(
        pool,
        nodes=tuple(nodes),
        total=pool.total + now.total - was.total,
        held=pool.held + now.held - was.held,
        free=None if pool.free is None else pool.free + now.free - was.free,
        unavailable=pool.unavailable + now.unavailable - was.unavailable,
        largest_free=None if largest is None else max(largest, now.free),
    )


def pool_order(pool: Pool | PoolCount) -> tuple[bool, int, str]:
    """Whole cards and large pools come first."""
    return pool.unit != "gpu", -pool.total, pool.name


def group_pools(nodes: Iterable[NodeState], origin: Origin, kept: Mapping[str, Pool]) -> tuple[Pool, ...]:
    """All pools, in order. Those in `kept` have not changed."""
    members: dict[str, list[NodeState]] = {}
    for state in nodes:
        for offer in state.offers:
            if offer.supply.pool not in kept:
                members.setdefault(offer.supply.pool, []).append(state)
    pools = [*kept.values(), *(sum_pool(name, tuple(states), origin) for name, states in members.items())]
    return tuple(sorted(pools, key=pool_order))
