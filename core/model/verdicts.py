"""Why a pod waits: the verdict, and the grounds for it."""

from enum import StrEnum, auto

from poolwatch.core.model.constraints import Requirement, Taint, Value
from poolwatch.core.model.outcomes import Fault


class VerdictKind(StrEnum):
    """In order of precedence. The values are released."""

    GATED = auto()
    FITS = auto()
    UNKNOWN = auto()
    TOO_LARGE = "too-large"
    SELECTOR = auto()
    TAINT = auto()
    CPU_MEMORY = "cpu-memory"
    FRAGMENTATION = auto()
    STUCK = auto()
    CAPACITY = auto()


class Rule(StrEnum):
    """The ways in which a node can refuse a pod."""

    CLOSED = auto()
    GPUS = auto()
    RESOURCE = auto()
    NODE_LABEL = auto()
    TAINT = auto()


class Refusal(Value, frozen=True):
    """One thing that keeps a pod off a node. `subject` is a resource or a unit, of which `count` are short."""

    rule: Rule
    subject: str = ""
    count: int = 0
    requirement: Requirement | None = None
    taint: Taint | None = None
    fault: Fault | None = None


class GroundKind(StrEnum):
    NODES_HIDDEN = auto()
    HOLDERS_HIDDEN = auto()
    GATES = auto()
    NOT_OFFERED = auto()
    LARGEST_NODE = auto()
    LARGEST_MATCHING_NODE = auto()
    NO_MATCH = auto()
    ROOM = auto()
    NOT_EVALUATED = auto()
    REFUSED = auto()
    MOVES = auto()
    NO_MOVES = auto()
    TOO_FEW = auto()


class Ground(Value, frozen=True):
    """What was observed that gives a verdict. `place` is a node or a pool."""

    kind: GroundKind
    place: str = ""
    count: int = 0
    unit: str = "gpu"
    wanted: int = 0
    names: tuple[str, ...] = ()
    refusals: tuple[Refusal, ...] = ()


class Verdict(Value, frozen=True):
    verdict: VerdictKind
    causes: tuple[VerdictKind, ...]
    ground: Ground
    moves: int | None = None
    # The pool in which moves would seat it, in which it is stuck, or of the node that the ground names.
    pool: str | None = None
    # The node whose room or obstacle the ground tells of.
    node: str | None = None
