"""The `detail` of a JSON snapshot: what it takes to open the snapshot again."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.fleet import Fleet, Mobility
from poolwatch.core.frame import Frame, frame_of
from poolwatch.core.words import LATEST_TIME

FORMAT = 1


class _Format(Struct):
    format: int


class Saved(_Format):
    at: float
    simulated: bool
    blind: tuple[str, ...]
    warnings: tuple[str, ...]
    frame: Frame
    # Replicas share a mobility, so each is written once, and each placement has its position here.
    mobilities: tuple[Mobility, ...]
    mobility_of: tuple[int, ...]


def detail(fleet: Fleet) -> Any:
    frame = frame_of(fleet)
    positions: dict[Mobility, int] = {}
    mobility_of = tuple(positions.setdefault(p.mobility, len(positions)) for p in frame.placements)
    bare = Mobility()
    frame = replace(frame, placements=tuple(replace(p, mobility=bare) for p in frame.placements))
    origin = fleet.origin
    warnings = (*fleet.warnings, *([f"Stale when saved: {origin.outage}"] if origin.outage else []))
    saved = Saved(FORMAT, fleet.at, origin.simulated, origin.blind, warnings, frame, tuple(positions), mobility_of)
    return msgspec.json.decode(msgspec.json.encode(saved))


def restore(name: str, raw: bytes) -> tuple[Frame, float, Saved]:
    try:
        if (found := msgspec.json.decode(raw, type=_Format).format) > FORMAT:
            raise PoolwatchError(f"{name} is a snapshot in format {found}, from a newer Poolwatch: upgrade to open it")
        saved = msgspec.json.decode(raw, type=Saved)
        pairs = zip(saved.frame.placements, saved.mobility_of, strict=True)
        placements = tuple(replace(placement, mobility=saved.mobilities[index]) for placement, index in pairs)
        if not _plausible(saved):
            raise ValueError("a value is out of range")
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise PoolwatchError(f"Cannot read {name}: it is a damaged Poolwatch snapshot ({error})") from None
    return replace(saved.frame, placements=placements), saved.at, saved


def _plausible(saved: Saved) -> bool:
    """What the rules take for granted, and the types alone do not say."""
    frame = saved.frame
    supplies = [supply for host in frame.hosts for supply in host.supplies]
    needs = [*(mobility.need for mobility in saved.mobilities), *(waiting.need for waiting in frame.pending)]
    nodes = [host.node for host in frame.hosts if host.node]
    amounts = [count for need in needs for _, count in need.requests]
    amounts += (count for node in nodes for count in (*node.capacity.values(), *node.allocatable.values()))
    amounts += (count for load in frame.loads.values() for count in load.values())
    amounts += (supply.capacity for supply in supplies)
    pods = [*(each.pod for each in frame.pending), *(r.pod for gang in frame.gangs for r in gang.ranks if r.pod)]
    times = [at for pod in pods for at in (pod.created_at, pod.placed_at, pod.unready_since, pod.finished_at)]
    times += (at for p in frame.placements for at in (p.placed_at, p.released_at, p.released_after))
    times += (gang.waiting_since for gang in frame.gangs)
    return (
        0 < saved.at < LATEST_TIME
        and all(at is None or 0 <= at < LATEST_TIME for at in times)
        and all(0 <= count < 2**80 for count in amounts)
        and all(supply.resources and 0 <= supply.allocatable <= supply.capacity for supply in supplies)
        and all(mobility.pin is not None or mobility.owner for mobility in saved.mobilities)
        and all(0 < placement.count < 2**80 for placement in frame.placements)
        and all(waiting.count > 0 and 0 <= waiting.wanted <= waiting.count < 2**80 for waiting in frame.pending)
    )
