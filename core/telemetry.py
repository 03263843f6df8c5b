"""What a GPU is doing, and what a node's agent publishes. Unknown is None."""

from msgspec import Struct

from poolwatch.core.profiles import Profile


class GpuProcess(Struct, frozen=True, kw_only=True):
    pid: int
    name: str | None = None
    user: str | None = None
    started_at: float | None = None
    memory_bytes: int | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """One card at one moment. `utilisation` is in percent."""

    at: float
    uuid: str | None = None
    index: int | None = None
    model: str | None = None
    utilisation: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    temperature: float | None = None
    power_watts: float | None = None
    faults: tuple[str, ...] = ()
    processes: tuple[GpuProcess, ...] | None = None
    error: str | None = None


class Binding(Struct, frozen=True, kw_only=True):
    """The device IDs that the kubelet gave one pod. The kubelet names no pod UID, hence `seen_at`."""

    namespace: str
    pod: str
    resource: str | None = None
    devices: tuple[str, ...] = ()
    seen_at: float | None = None


class CardHealth(Struct, frozen=True, kw_only=True):
    """At most one of `idle_since` and `busy_since` is set; neither if utilisation is unknown."""

    uuid: str | None = None
    index: int | None = None
    idle_since: float | None = None
    busy_since: float | None = None
    faults: tuple[str, ...] = ()


class NodeReport(Struct, frozen=True, kw_only=True):
    """The slowly changing facts about one node, from its agent or its dcgm-exporter."""

    node: str
    source: str = "agent"
    reported_at: float | None = None
    agent_namespace: str | None = None
    agent_pod: str | None = None
    agent_port: int | None = None
    profile: Profile | None = None
    previous_profile: Profile | None = None
    bindings: tuple[Binding, ...] = ()
    cards: tuple[CardHealth, ...] = ()
