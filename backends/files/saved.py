"""The `detail` of a JSON snapshot: what it takes to open the snapshot again."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.fleet import Fleet, Mobility
from poolwatch.core.frame import Frame, frame_of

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
    warnings = (*fleet.warnings, *([f"Stale when saved: {origin.stale}"] if origin.stale and not origin.replay else []))
    saved = Saved(FORMAT, fleet.at, origin.simulated, origin.blind, warnings, frame, tuple(positions), mobility_of)
    return msgspec.json.decode(msgspec.json.encode(saved))


def restore(name: str, raw: bytes) -> tuple[Frame, float, Saved]:
    try:
        if (found := msgspec.json.decode(raw, type=_Format).format) > FORMAT:
            raise PoolwatchError(f"{name} is a snapshot in format {found}, from a newer Poolwatch: upgrade to open it")
        saved = msgspec.json.decode(raw, type=Saved)
        pairs = zip(saved.frame.placements, saved.mobility_of, strict=True)
        placements = tuple(replace(placement, mobility=saved.mobilities[index]) for placement, index in pairs)
        if not 0 < saved.at < 2**37 or not all(s.resources for host in saved.frame.hosts for s in host.supplies):
            raise ValueError("a value is out of range")
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise PoolwatchError(f"Cannot read {name}: it is a damaged Poolwatch snapshot ({error})") from None
    return replace(saved.frame, placements=placements), saved.at, saved
