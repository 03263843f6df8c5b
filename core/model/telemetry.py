"""What a GPU is doing, and what a node's agent publishes. Unknown is None."""

from collections.abc import Iterable

from msgspec import Struct

from poolwatch.core.model.profiles import Profile, UnixTime

# Monitoring tools alone can keep an unused card at a few percent.
BUSY_PERCENT = 5.0


class GpuProcess(Struct, frozen=True, kw_only=True):
    pid: int
    name: str | None = None
    user: str | None = None
    started_at: UnixTime | None = None
    memory_bytes: int | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """One card at one moment. `utilisation` is in percent."""

    at: UnixTime
    uuid: str | None = None
    index: int | None = None
    model: str | None = None
    utilisation: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    temperature: float | None = None
    power_watts: float | None = None
    fan_percent: float | None = None
    faults: tuple[str, ...] = ()
    processes: tuple[GpuProcess, ...] | None = None
    error: str | None = None


class Binding(Struct, frozen=True, kw_only=True):
    """The device IDs that the kubelet gave one pod. The kubelet names no pod UID, hence `seen_at`."""

    namespace: str
    pod: str
    resource: str | None = None
    devices: tuple[str, ...] = ()
    seen_at: UnixTime | None = None


class CardHealth(Struct, frozen=True, kw_only=True):
    """At most one of `idle_since` and `busy_since` is set; neither if utilisation is unknown."""

    uuid: str | None = None
    index: int | None = None
    idle_since: UnixTime | None = None
    busy_since: UnixTime | None = None
    faults: tuple[str, ...] = ()


class NodeReport(Struct, frozen=True, kw_only=True):
    """The slowly changing facts about one node, from its agent or its dcgm-exporter."""

    node: str
    source: str = "agent"
    reported_at: UnixTime | None = None
    agent_namespace: str | None = None
    agent_pod: str | None = None
    agent_port: int | None = None
    profile: Profile | None = None
    previous_profile: Profile | None = None
    bindings: tuple[Binding, ...] = ()
    cards: tuple[CardHealth, ...] = ()


# These XIDs report a fault in the program that was running. The card itself is fine.
_APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})


def xid_faults(xids: Iterable[int]) -> tuple[str, ...]:
    """The faults that these XID numbers stand for."""
    return tuple(f"XID {xid}" for xid in sorted(set(xids) - _APPLICATION_XIDS) if xid > 0)


def track(previous: tuple[CardHealth, ...], readings: Iterable[Reading]) -> tuple[CardHealth, ...]:
    """Each card's health after these readings. The result is equal to `previous` until a card changes."""
    by_uuid = {card.uuid: card for card in previous if card.uuid}
    by_index = {card.index: card for card in previous if card.index is not None}
    cards = []
    for reading in readings:
        # A lost card no longer tells its UUID, so it is recognised by its position.
        before = by_uuid.get(reading.uuid) if reading.uuid else None
        if not reading.uuid and reading.index is not None:
            before = by_index.get(reading.index)
        cards.append(_advance(before or CardHealth(), reading))
    return tuple(cards)


def _advance(before: CardHealth, reading: Reading) -> CardHealth:
    idle_since = busy_since = None
    if reading.utilisation is not None and reading.utilisation >= BUSY_PERCENT:
        busy_since = reading.at if before.busy_since is None else before.busy_since
    elif reading.utilisation is not None:
        idle_since = reading.at if before.idle_since is None else before.idle_since
    return CardHealth(
        uuid=reading.uuid or before.uuid,
        index=reading.index,
        idle_since=idle_since,
        busy_since=busy_since,
        faults=(*reading.faults, reading.error) if reading.error else reading.faults,
    )
