"""States, and the reasons behind them. Rules compare these; `core.wording` puts them into words.

The values of the states are released, in JSON and in gauges.
"""

from enum import StrEnum, auto

from poolwatch.core.model.kube.constraints import Value


class CardState(StrEnum):
    HELD = auto()
    FREE = auto()
    # Idle as far as can be seen, where not every holder can be read.
    UNKNOWN = auto()
    UNAVAILABLE = auto()
    # Known only from telemetry, which cannot be matched to a holder.
    MEASURED = auto()


class ContainerState(StrEnum):
    READY = auto()
    UNVERIFIED = auto()
    DONE = auto()
    PULL = auto()
    CRASH = auto()
    PROBE = auto()
    STARTING = auto()


class RankState(StrEnum):
    READY = auto()
    DONE = auto()
    MISSING = auto()
    NO_SEAT = "no seat"
    FAILING = auto()
    STARTING = auto()


class GangState(StrEnum):
    """The gravest first."""

    FAILING = auto()
    PARTIAL = auto()
    LINGERING = auto()
    BLOCKED = auto()
    INVALID = auto()
    STARTING = auto()
    QUEUED = auto()
    READY = auto()
    FINISHED = auto()


class PinKind(StrEnum):
    NO_CONTROLLER = auto()
    DAEMON_SET = auto()
    JOB = auto()
    OTHER_OWNER = auto()
    TERMINATING = auto()
    GANG_MEMBER = auto()
    ANNOTATION = auto()
    KEPT = auto()
    BUDGET = auto()
    SEVERAL_BUDGETS = auto()
    NO_REPLACEMENT = auto()
    LOCAL_VOLUME = auto()
    SHARED_CLAIM = auto()
    SHARED_DEVICE = auto()
    NOT_EVALUATED = auto()
    NOWHERE_ELSE = auto()
    UNFIT_NODE = auto()
    NO_POD = auto()
    NOT_RECORDED = auto()


class Pin(Value, frozen=True):
    """Why a pod may not be moved. `subject` names the owner's kind, label, budget, volume, rule or obstacle."""

    kind: PinKind
    subject: str = ""


class FaultKind(StrEnum):
    NOT_READY = auto()
    PRESSURE = auto()
    OUT_OF_SERVICE = auto()
    LEAVING = auto()
    STARTING = auto()
    REJECTIONS = auto()
    CORDONED = auto()
    TAINTED = auto()
    CONDITION = auto()
    # `count` is the GPUs of the smallest pod that was turned away.
    REJECTS_LARGE = auto()
    # It has cards and offers none. `subject` has what is known of the cause.
    UNOFFERED = auto()
    DRIVER_UPGRADE = auto()
    MIG_CHANGE = auto()


UNOFFERED = (FaultKind.UNOFFERED, FaultKind.DRIVER_UPGRADE, FaultKind.MIG_CHANGE)


class Fault(Value, frozen=True):
    """Why a node takes no new pods. `subject` names the condition, the taint or the kubelet's reason."""

    kind: FaultKind
    subject: str = ""
    count: int = 0


class ReasonKind(StrEnum):
    # Of a container.
    IMAGE = auto()
    EXITED = auto()
    CANNOT_START = auto()
    CRASH_LOOP = auto()
    PROBE = auto()
    INIT_RUNNING = auto()
    RUNNING_UNREADY = auto()
    WAITING = auto()
    # Of a pod.
    POD_FAILED = auto()
    UNHEALTHY_GPU = auto()
    TERMINATING = auto()
    NODE_SILENT = auto()
    GATED = auto()
    UNTRIED = auto()
    UNBOUND_VOLUME = auto()
    NO_SEAT = auto()
    NO_SUCH_POD = auto()
    # Of a gang.
    NO_PODS = auto()
    INVALID = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    LEAD_FINISHED = auto()
    SUSPENDED = auto()
    IN_QUEUE = auto()
    ALL_GATED = auto()
    NONE_SEATED = auto()
    QUOTA = auto()
    REFUSED = auto()
    STOPPED = auto()
    REMOTE = auto()
    # Kept as words alone by an older format.
    RECORDED = auto()
    RECORDED_FAILURE = auto()


_FAILURES = {
    ReasonKind.IMAGE,
    ReasonKind.EXITED,
    ReasonKind.CANNOT_START,
    ReasonKind.CRASH_LOOP,
    ReasonKind.POD_FAILED,
    ReasonKind.UNHEALTHY_GPU,
    ReasonKind.RECORDED_FAILURE,
}


class Overdraft(Value, frozen=True):
    """How pods that are still to be made would go over one limit of a quota."""

    resource: str
    is_gpu: bool
    hard: int
    used: int | None
    each: int
    # The limit that would admit them all, or at least that where `used` is unknown.
    enough: int


class Reason(Value, frozen=True):
    """What holds up a container, a pod or a gang. `subject` is a name, or the cluster's own word for it."""

    kind: ReasonKind
    subject: str = ""
    # Restarts, or ranks.
    count: int = 0
    exit_code: int | None = None
    overdraft: Overdraft | None = None
    # What a queue or a scheduler says of it.
    said: str = ""

    @property
    def failing(self) -> bool:
        """Whether something has gone wrong, rather than being slow."""
        return self.kind in _FAILURES


class Holdup(Value, frozen=True):
    pod: str | None
    container: str | None
    reason: Reason
    rank: str | None = None
