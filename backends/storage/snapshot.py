"""The `detail` of a JSON snapshot: what it takes to open the snapshot again."""

from typing import Any

import msgspec
from msgspec import Struct

from poolwatch.backends.storage.formats import bodies, loading, storing
from poolwatch.backends.storage.formats.reports import Report, load_report, store_report
from poolwatch.backends.storage.formats.scheduling import store_scheduling, with_scheduling
from poolwatch.backends.storage.formats.scheduling_bodies import Scheduling
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.inventory.parts import FleetParts, parts_of
from poolwatch.core.model.fleet import Fleet, Movability
from poolwatch.core.words import LATEST_TIME

FORMAT = 2


class _Format(Struct):
    format: int


class _Parts(bodies.Body, frozen=True):
    hosts: tuple[bodies.Host, ...] = ()
    loads: dict[str, dict[str, int]] = {}
    reports: tuple[Report, ...] = ()
    placements: tuple[bodies.Placement, ...] = ()
    pending: tuple[bodies.Waiting, ...] = ()
    gangs: tuple[bodies.Gang, ...] = ()
    quotas: tuple[bodies.Quota, ...] = ()


class Saved(_Format):
    at: float
    simulated: bool
    blind: tuple[str, ...]
    warnings: tuple[str, ...]
    parts: _Parts = msgspec.field(name="frame")
    # Replicas share a mobility, so each is written once, and each placement has its position here.
    mobilities: tuple[bodies.Mobility, ...]
    mobility_of: tuple[int, ...]
    # Since format 2. A past moment has none.
    scheduling: Scheduling | None = None
    # Tells two snapshots of one cluster from snapshots of two.
    cluster_uid: str | None = None


def detail(fleet: Fleet) -> Any:
    parts, origin = parts_of(fleet), fleet.origin
    positions: dict[Movability, int] = {}
    mobility_of = tuple(positions.setdefault(p.movability, len(positions)) for p in parts.placements)
    saved = Saved(
        format=FORMAT,
        at=fleet.at,
        simulated=origin.simulated,
        blind=origin.blind,
        warnings=(*fleet.warnings, *([f"Stale when saved: {origin.outage}"] if origin.outage else [])),
        parts=_Parts(
            hosts=tuple(map(storing.host, parts.hosts)),
            loads=parts.loads,
            reports=tuple(map(store_report, parts.reports)),
            placements=tuple(map(storing.placement, parts.placements)),
            pending=tuple(map(storing.waiting, parts.pending)),
            gangs=tuple(map(storing.gang, parts.gangs)),
            quotas=tuple(map(storing.quota, parts.quotas)),
        ),
        mobilities=tuple(map(storing.movability, positions)),
        mobility_of=mobility_of,
        scheduling=store_scheduling(parts.snapshot, parts) if parts.snapshot else None,
        cluster_uid=origin.cluster_uid,
    )
    return msgspec.json.decode(msgspec.json.encode(saved))


def restore(name: str, raw: bytes) -> tuple[FleetParts, float, Saved]:
    try:
        if (found := msgspec.json.decode(raw, type=_Format).format) > FORMAT:
            raise PoolwatchError(f"{name} is a snapshot in format {found}, from a newer Poolwatch: upgrade to open it")
        saved = msgspec.json.decode(raw, type=Saved)
        if not _plausible(saved):
            raise ValueError("a value is out of range")
        parts = _loaded(saved)
        return with_scheduling(parts, saved.scheduling) if saved.scheduling else parts, saved.at, saved
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise PoolwatchError(f"Cannot read {name}: it is a damaged Poolwatch snapshot ({error})") from None


def _loaded(saved: Saved) -> FleetParts:
    parts, movabilities = saved.parts, [*map(loading.movability, saved.mobilities)]
    pairs = zip(parts.placements, saved.mobility_of, strict=True)
    return FleetParts(
        hosts=tuple(map(loading.host, parts.hosts)),
        loads=parts.loads,
        reports=tuple(map(load_report, parts.reports)),
        placements=tuple(loading.placement(body, movabilities[index]) for body, index in pairs),
        pending=tuple(map(loading.waiting, parts.pending)),
        gangs=tuple(map(loading.gang, parts.gangs)),
        quotas=tuple(map(loading.quota, parts.quotas)),
    )


def _plausible(saved: Saved) -> bool:
    """What the rules take for granted, and the types alone do not say."""
    parts = saved.parts
    supplies = [supply for host in parts.hosts for supply in host.supplies]
    needs = [*(mobility.need for mobility in saved.mobilities), *(waiting.need for waiting in parts.pending)]
    needs += saved.scheduling.needs if saved.scheduling else ()
    nodes = [host.node for host in parts.hosts if host.node]
    amounts = [count for need in needs for _, count in need.requests]
    amounts += (count for node in nodes for count in (*node.capacity.values(), *node.allocatable.values()))
    amounts += (count for load in parts.loads.values() for count in load.values())
    amounts += (supply.capacity for supply in supplies)
    pods = [*(each.pod for each in parts.pending), *(r.pod for gang in parts.gangs for r in gang.ranks if r.pod)]
    times = [at for pod in pods for at in (pod.created_at, pod.placed_at, pod.unready_since, pod.finished_at)]
    times += (at for p in parts.placements for at in (p.placed_at, p.released_at, p.released_after, p.queued_at))
    times += (at for gang in parts.gangs for at in (gang.waiting_since, gang.failed_at))
    tables = (saved.scheduling or Scheduling()).tables
    return (
        0 < saved.at < LATEST_TIME
        and all(at is None or 0 <= at < LATEST_TIME for at in times)
        and all(0 <= count < 2**80 for count in amounts)
        and all(supply.resources and 0 <= supply.allocatable <= supply.capacity for supply in supplies)
        and all(mobility.pin is not None or mobility.owner for mobility in saved.mobilities)
        and all(host.node is None or host.node.name == host.name for host in parts.hosts)
        and all(all(claim.spec.requests) for claim in (*tables.claims, *tables.templates))
        and all(0 < placement.count < 2**80 for placement in parts.placements)
        and all(waiting.count > 0 and 0 <= waiting.wanted <= waiting.count < 2**80 for waiting in parts.pending)
    )
