"""One moment of a GPU fleet. The live view, replay and every export render this one value."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.gpus.telemetry import NodeReport
from poolwatch.core.model.jobs import Job
from poolwatch.core.model.kube.constraints import PodRequirements, Value
from poolwatch.core.model.kube.dra import Device
from poolwatch.core.model.kube.records import Container, Key, Node, Owner, Pod
from poolwatch.core.model.kube.snapshot import Snapshot
from poolwatch.core.model.outcomes import Fault, FaultKind, GangState, Holdup, Pin, RankState, Reason, ReasonKind
from poolwatch.core.model.rules import Rules
from poolwatch.core.model.summary import Summary
from poolwatch.core.words import near_names


class NodeCapacity(Value, frozen=True):
    """What one node contributes to one pool, before anything is held."""

    pool: str
    unit: str  # gpu, slice or share
    # The names under which pods ask for it. The first is the usual one.
    resources: tuple[str, ...]
    capacity: int
    allocatable: int
    devices: tuple[Device, ...] = ()
    counters: tuple[tuple[str, int], ...] = ()
    # The pool that labels alone would give. Set only where the node was adopted.
    unlabelled_as: str | None = None
    # Blocking taints that are not routine in this pool.
    taints: tuple[str, ...] = ()
    # True if the node advertises more than it has, and nothing says how its cards are shared.
    unexplained: bool = False


class Host(Value, frozen=True):
    """The slowly changing side of a node. `node` is None if only its pods are known."""

    name: str
    node: Node | None = None
    supplies: tuple[NodeCapacity, ...] = ()
    cards: int | None = None
    # Why nothing new should run here, cordon and taints aside.
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    # Faults that keep only some pods off it.
    cautions: tuple[Fault, ...] = ()

    @property
    def closures(self) -> tuple[Fault, ...]:
        """Why the node's idle GPUs are not free."""
        cordon = (Fault(FaultKind.CORDONED),) if self.node and self.node.cordoned else ()
        taints = dict.fromkeys(Fault(FaultKind.TAINTED, taint) for supply in self.supplies for taint in supply.taints)
        return (*cordon, *self.faults, *taints)

    def supply_of(self, resource: str, device: str | None = None) -> NodeCapacity | None:
        """The supply that lists a DRA device, or else the one that answers to a resource name."""
        if device:
            for supply in self.supplies:
                if any(listed.id == device for listed in supply.devices):
                    return supply
        for supply in self.supplies:
            if resource in supply.resources:
                return supply
        # A device that is no longer listed still belongs with the node's other DRA devices.
        return next((supply for supply in self.supplies if supply.devices), None) if device else None


class Movability(Value, frozen=True, cache_hash=True):
    """What it would take to move a pod. Replicas share one. `need` is as a history keeps it."""

    need: PodRequirements = PodRequirements()
    owner: Owner | None = None
    pin: Pin | None = None
    budgeted: bool = False


class Placement(Value, frozen=True, kw_only=True):
    """One holder's GPUs in one pool."""

    key: str
    namespace: str
    pod: str | None
    workload: str
    node: str
    pool: str | None
    count: int
    unit: str = "gpu"
    resource: str = ""
    # How much it has of each card, where a sharing scheme says so.
    fraction: float | None = None
    runs: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    identity_source: str | None = None
    # DRA devices, or cards that are shared by memory. Placements that name the same one share it.
    devices: tuple[str, ...] = ()
    placed_at: float | None = None
    # A Workload's own `placedAt`: each value is another placement under the same key.
    epoch: float | None = None
    released_at: float | None = None
    # If set, the release happened at some time between this and `released_at`.
    released_after: float | None = None
    # If true, `placed_at` is only when the holder was first seen.
    placed_approximate: bool = False
    end_reason: str | None = None
    # Who evicted or preempted it, as far as could be seen.
    ended_by: str | None = None
    stale: bool = False
    movability: Movability = Movability()
    # What keeps the pod from being ready.
    trouble: Holdup | None = None
    containers: tuple[Container, ...] = ()
    # By when its pod should have stopped, if that is being deleted.
    deleted_at: float | None = None
    # When its wait for GPUs began.
    queued_at: float | None = None
    # The pod's. Only a live placement has them.
    labels: dict[str, str] = {}
    # True for a pod of a sweep, which does not fail with the others of its workload.
    trial: bool = False
    # The seconds that its pod took from its placement to Ready. A history does not keep them.
    ready_after: int | None = None

    @property
    def approximate(self) -> bool:
        return self.released_after is not None or self.placed_approximate

    @property
    def interval(self) -> str:
        """Names this one of the placements that have had its key."""
        return f"{self.key}@{self.placed_at}"

    @property
    def holder(self) -> str:
        return f"{self.namespace}/{self.pod or self.workload}".lstrip("/")


class Availability(Value, frozen=True):
    """A supply after what is held. `room` is what the scheduler would hand out if the node were open."""

    supply: NodeCapacity
    total: int
    held: int
    room: int
    open: bool
    # Devices that are idle and yet cannot be had, with the reason.
    blocked_devices: tuple[tuple[str, str], ...] = ()
    # How many more are idle and on a broken card, which no device names.
    lost: int = 0

    @property
    def free(self) -> int:
        return self.room if self.open else 0

    @property
    def unavailable(self) -> int:
        return self.total - self.held - self.free

    @property
    def withdrawn(self) -> int:
        return max(0, self.supply.capacity - self.supply.allocatable)


class NodeState(Value, frozen=True):
    host: Host
    offers: tuple[Availability, ...] = ()
    placements: tuple[Placement, ...] = ()
    # The requests of pods that hold no GPU.
    load: dict[str, int] = {}
    # Allocatable less all requests, by resource.
    spare: dict[str, int] = {}
    report: NodeReport | None = None

    @property
    def name(self) -> str:
        return self.host.name

    @property
    def first_pool(self) -> str | None:
        return self.offers[0].supply.pool if self.offers else None

    @property
    def can_be_profiled(self) -> bool:
        return self.report is not None and self.report.source != "dcgm-exporter"

    def offer(self, pool: str) -> Availability:
        for offer in self.offers:
            if offer.supply.pool == pool:
                return offer
        raise KeyError(pool)


class Pool(Value, frozen=True):
    name: str
    unit: str
    resources: tuple[str, ...]
    nodes: tuple[NodeState, ...]
    adopted: tuple[str, ...]
    total: int
    held: int
    free: int | None
    unavailable: int
    largest_free: int | None


class Waiting(Value, frozen=True):
    """A GPU pod with no node. `wanted` is below `count` where a claim is already allocated, or takes fewer at a pinch.

    `need` is as a history keeps it.
    """

    pod: Pod
    workload: str
    resource: str
    count: int
    wanted: int
    need: PodRequirements


class Rank(Value, frozen=True):
    name: str
    state: RankState
    pod: Pod | None = None
    held: int = 0
    lead: bool = False


class Gang(Value, frozen=True, kw_only=True):
    namespace: str
    kind: str
    name: str
    state: GangState
    expected: int | None
    ready: int
    held: int
    minimum: int | None = None
    maximum: int | None = None
    ranks: tuple[Rank, ...] = ()
    waiting_on: tuple[Holdup, ...] = ()
    # Why it is invalid, queued, blocked or finished.
    note: Reason | None = None
    # True if no retry can make it ready.
    hopeless: bool = False
    waiting_since: float | None = None
    deadline_at: float | None = None
    # GPUs of the ranks that do not exist yet, and the quota or queue in their way.
    unmet: int = 0
    barrier: str | None = None
    unblocked_at: int | None = None
    # When it failed, what its operator says of that, and the GPUs that it had asked for.
    failed_at: float | None = None
    failure: str = ""
    failed_gpus: int = 0
    # The pods that hold room for its ranks. `held` counts their GPUs.
    placeholders: tuple[str, ...] = ()
    # What still needs seats. A past moment does not have it.
    job: Job | None = None

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def failed(self) -> bool:
        return self.state is GangState.FINISHED and self.note is not None and self.note.kind is ReasonKind.FAILED

    def gpu_hours_waiting(self, at: float) -> float | None:
        """GPU time held since the gang last needed a rank to come up."""
        if self.state is GangState.READY or not self.held:
            return 0.0
        if self.waiting_since is None:
            return None
        starts = (
            (rank.held, max(self.waiting_since, rank.pod.placed_at or self.waiting_since))
            for rank in self.ranks
            if rank.pod
        )
        return sum(held * max(0.0, at - start) for held, start in starts) / 3600


class Setback(Value, frozen=True):
    """A GPU workload that cannot make its pods, or whose pods have been evicted."""

    namespace: str
    workload: str
    gpus: int
    refusal: str = ""
    evicted_at: tuple[float, ...] = ()


class Quota(Value, frozen=True, kw_only=True):
    namespace: str | None
    name: str
    resource: str
    hard: int
    used: int | None
    kind: str = "ResourceQuota"
    flavor: str | None = None
    scoped: bool = False
    blocked: int = 0
    blocked_gangs: tuple[str, ...] = ()
    unblocked_at: int | None = None
    waiting_workloads: int | None = None


class Origin(Value, frozen=True, kw_only=True):
    """Where a Fleet comes from, and how far it can be trusted."""

    kind: str  # cluster, file, demo, local or containarium
    name: str
    replay: bool = False
    simulated: bool = False
    # These two identify the cluster in history.
    server: str | None = None
    cluster_uid: str | None = None
    # The address that the API server gives as its own, which is the same through any tunnel or proxy.
    advertised: str | None = None
    # The minor number of its release.
    release: int | None = None
    # The flags that make a printed kubectl command reach this cluster.
    kubectl_flags: tuple[str, ...] = ()
    # The same for a printed poolwatch command.
    source_flags: tuple[str, ...] = ()
    loading: str | None = None
    stale: str | None = None
    # Whether signing in again may end the staleness.
    needs_sign_in: bool = False
    # Kinds that cannot all be read, and those of them that can be within `namespace`.
    unreadable: tuple[str, ...] = ()
    scoped: tuple[str, ...] = ()
    namespace: str | None = None
    # The pods' resource version, which orders the views of several recorders.
    version: int | None = None
    warnings: tuple[str, ...] = ()
    # Read only by those who cannot see every pod and node.
    summary: Summary | None = None

    @property
    def outage(self) -> str | None:
        """Why the present is not known. A gap in a replay is stale too, and has a warning of its own."""
        return None if self.replay else self.stale

    @property
    def badge(self) -> str:
        if self.replay:
            return "REPLAY"
        if self.simulated:
            return "DEMO"
        if self.kind == "file":
            return "FILE"
        return "STALE" if self.stale else "LOADING" if self.loading else "LIVE"


class Fleet(Struct, frozen=True, kw_only=True):
    at: float
    origin: Origin
    rules: Rules = Rules()
    pools: tuple[Pool, ...] = ()
    # Every node that has a GPU or a placement, in name order.
    nodes: Mapping[str, NodeState] = {}
    pending: tuple[Waiting, ...] = ()
    gangs: tuple[Gang, ...] = ()
    quotas: tuple[Quota, ...] = ()
    warnings: tuple[str, ...] = ()
    snapshot: Snapshot = Snapshot()
    # Every pod, with or without GPUs. A past moment and a saved snapshot have none.
    pods: Mapping[Key, Pod] = {}
    setbacks: tuple[Setback, ...] = ()
    unfit: frozenset[str] = frozenset()  # The nodes that a diagnostic has found wanting. Plans keep off them.

    @property
    def complete(self) -> bool:
        unseen = not {"Pod", "Node"}.isdisjoint(self.origin.unreadable)
        return not unseen and all(pool.free is not None for pool in self.pools)

    @property
    def cautions(self) -> list[str]:
        """Its warnings, after any that it is stale."""
        return [f"The data is stale: {self.origin.outage}", *self.warnings] if self.origin.outage else [*self.warnings]

    @property
    def published(self) -> Summary | None:
        """The recorder's totals, where they say more than this view does."""
        return None if self.origin.replay or self.complete else self.origin.summary

    def pool(self, name: str) -> Pool:
        pools = {pool.name: pool for pool in self.pools}
        if name not in pools:
            raise PoolwatchError(f"There is no pool {name}. {near_names(name, pools)}")
        return pools[name]

    def gpu_nodes(self) -> list[NodeState]:
        return [state for state in self.nodes.values() if state.offers]

    def placements(self) -> Iterator[Placement]:
        for state in self.nodes.values():
            yield from state.placements
