"""What a GPU is doing, and what a node's agent publishes. Unknown is None."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from poolwatch.core.model.profiles import Profile, UnixTime

# Monitoring tools alone can keep an unused card at a few percent.
BUSY_PERCENT = 5.0
# An agent writes every five minutes, so after three misses its word no longer counts.
SILENT_AFTER = 15 * 60.0
AGENT, EXPORTER = "agent", "dcgm-exporter"
# Reports from before `lost` was a field, and exporters, have only these: NVML's own words, and "fallen off the bus".
_SIGNS_OF_LOSS = ("GPU is lost", "XID 79")


class NvmlState(StrEnum):
    WORKING = "working"
    # There is no library, or it lists no card, on a node that has NVIDIA GPUs.
    MISSING = "missing"
    FAILING = "failing"
    # The agent has let go of the driver, so that it can be upgraded or its MIG layout changed.
    PAUSED = "paused"


class Xid(Struct, frozen=True, kw_only=True):
    """`at` is when it was first noticed. It is None if it was there before anyone looked."""

    code: int
    at: UnixTime | None = None

    @property
    def fault(self) -> str:
        return f"XID {self.code}"


class GpuProcess(Struct, frozen=True, kw_only=True):
    pid: int
    name: str | None = None
    user: str | None = None
    started_at: UnixTime | None = None
    memory_bytes: int | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """One card at one moment. `utilisation` is in percent, and `minor` is the N of /dev/nvidiaN."""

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
    minor: int | None = None
    xids: tuple[Xid, ...] = ()
    # The driver says that the card is gone or needs a reset. Other errors may be the driver's own.
    lost: bool = False


class Binding(Struct, frozen=True, kw_only=True):
    """The device IDs that the kubelet gave one pod. Without `uid`, `seen_at` must tell pods of one name apart."""

    namespace: str
    pod: str
    resource: str | None = None
    devices: tuple[str, ...] = ()
    seen_at: UnixTime | None = None
    uid: str | None = None


class CardHealth(Struct, frozen=True, kw_only=True):
    """At most one of `idle_since` and `busy_since` is set; neither if utilisation is unknown."""

    uuid: str | None = None
    index: int | None = None
    idle_since: UnixTime | None = None
    busy_since: UnixTime | None = None
    faults: tuple[str, ...] = ()
    minor: int | None = None
    xids: tuple[Xid, ...] = ()
    lost: bool = False

    @property
    def measured(self) -> bool:
        return self.idle_since is not None or self.busy_since is not None

    @property
    def is_lost(self) -> bool:
        """An XID outlasts a recovery, so a card whose utilisation can be read is not lost."""
        return self.lost or (not self.measured and any(sign in self.faults for sign in _SIGNS_OF_LOSS))


class NodeReport(Struct, frozen=True, kw_only=True):
    """The slowly changing facts about one node, from its agent or its dcgm-exporter."""

    node: str
    source: str = AGENT
    reported_at: UnixTime | None = None
    agent_namespace: str | None = None
    agent_pod: str | None = None
    agent_port: int | None = None
    profile: Profile | None = None
    previous_profile: Profile | None = None
    bindings: tuple[Binding, ...] = ()
    cards: tuple[CardHealth, ...] = ()
    # Of pods that came and went between two writes.
    ended_bindings: tuple[Binding, ...] = ()
    # An NvmlState; a plain string, so that a state from a newer agent does not void its report.
    nvml: str | None = None
    nvml_detail: str | None = None

    @property
    def lacks_nvml(self) -> bool:
        return self.nvml in (NvmlState.MISSING, NvmlState.FAILING)


# These XIDs report a fault in the program that was running. The card itself is fine.
_APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})


def card_xids(codes: Iterable[int], at: float | None) -> tuple[Xid, ...]:
    """Those of the XID numbers that are the card's fault."""
    return tuple(Xid(code=code, at=at) for code in sorted(set(codes) - _APPLICATION_XIDS) if code > 0)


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
        cards.append(_advance(before, reading))
    return tuple(cards)


def _advance(known: CardHealth | None, reading: Reading) -> CardHealth:
    before = known or CardHealth()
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
        minor=before.minor if reading.minor is None else reading.minor,
        xids=tuple(_dated(xid, known, reading.at) for xid in reading.xids),
        lost=reading.lost,
    )


def _dated(xid: Xid, before: CardHealth | None, at: float) -> Xid:
    """An exporter gives no time, but an XID that the last reading lacked has come since."""
    if xid.at is not None or before is None:
        return xid
    return next((known for known in before.xids if known.code == xid.code), Xid(code=xid.code, at=at))
