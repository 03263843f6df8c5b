"""The columns of each list, for screens and for text exports alike."""

from collections.abc import Sequence

from poolwatch.console.moment import Moment, gravity
from poolwatch.core.cards import Card
from poolwatch.core.findings import Finding
from poolwatch.core.fleet import Gang, NodeState, Placement, Pool, Quota, Waiting
from poolwatch.core.fragmentation import Fragmentation
from poolwatch.core.problems import Problem, gang_trouble
from poolwatch.core.profiles import Benchmark, Profile
from poolwatch.core.verdicts import Verdict
from poolwatch.core.words import UNKNOWN, age, counted, duration, number
from poolwatch.widgets.bars import stacked
from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import Cell, local_time, toned

_GOOD = ("ready", "fits", "free", "done", "serving")
_BAD = ("failing", "partial", "lingering", "invalid", "too-large", "stuck", "unavailable", "crash", "pull", "refused")
_CALM = ("finished", "unknown", "queued", "gated", "missing")
_FIXES = {
    "gated": "wait for its gate",
    "fits": "none needed",
    "unknown": "ask the scheduler",
    "too-large": "ask for fewer GPUs",
    "selector": "change its selector",
    "taint": "tolerate the taint",
    "cpu-memory": "lower its request",
    "stuck": "unpin other pods",
    "capacity": "wait, or add GPUs",
}
_BAR = 20


def state_word(word: str) -> Cell:
    calm = "dim" if word in _CALM else "" if word == "held" else "warn"
    return toned(word, "good" if word in _GOOD else "bad" if word in _BAD else calm)


def amount(count: int, unit: str) -> str:
    return str(count) if unit == "gpu" else counted(count, unit)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def _count(value: int | None, tone: str) -> Cell:
    return toned(number(value), tone if value else "dim")


def _or_least(value: float | None) -> float:
    return -1 if value is None else value


def pool_columns(moment: Moment) -> list[Column[Pool]]:
    analysis = moment.analysis

    def bar(pool: Pool, width: int = _BAR) -> Cell:
        idle = pool.total - pool.held - pool.unavailable
        free = (idle, "?", "dim") if pool.free is None else (idle, "·", "good bold")
        return stacked([(pool.held, "■", "accent"), free, (pool.unavailable, "×", "warn")], width)

    def held(pool: Pool) -> Cell:
        if moment.fleet.origin.kind == "containarium":
            return [("?", "dim"), (f"/{pool.total:,}", "dim")]
        return [f"{pool.held:,}{'+' * (pool.free is None)}", (f"/{pool.total:,}", "dim")]

    def outlook(pool: Pool) -> Cell:
        found = analysis.outlooks.get(pool.name)
        if pool.unit != "gpu":
            return toned(f"{pool.unit}s only", "dim")
        if found is None:
            return toned(UNKNOWN if moment.judged else "…", "dim")
        return toned(str(found), "dim" if found.moves is None else "warn" if found.moves else "good")

    def score(title: str, field: str, rank: int) -> Column[Pool]:
        def share(pool: Pool) -> float | None:
            return getattr(analysis.scores.get(pool.name), field, None)

        return Column(title, lambda p: percent(share(p)), True, lambda p: -_or_least(share(p)), rank)

    return [
        Column("POOL", lambda p: toned(p.name, "bold")),
        Column("UNIT", lambda p: toned(p.unit, "dim"), rank=4),
        Column("NODES", lambda p: f"{len(p.nodes):,}", True, lambda p: -len(p.nodes), rank=3),
        Column("", bar, rank=2, least=8, stretched=bar),
        Column("HELD", held, True, lambda p: -p.held),
        Column("FREE", lambda p: _count(p.free, "good bold"), True, lambda p: -_or_least(p.free)),
        Column("UNAVAIL", lambda p: _count(p.unavailable, "warn"), True, lambda p: -p.unavailable),
        Column("LARGEST", lambda p: number(p.largest_free), True, lambda p: -_or_least(p.largest_free), rank=1),
        Column(f"{moment.fleet.rules.sizes[-1]}-GPU JOB", outlook, right=True, least=14),
        score("RECLAIMABLE", "reclaimable", 5),
        score("STUCK", "stuck", 5),
    ]


def score_columns(sizes: Sequence[int]) -> list[Column[tuple[str, Fragmentation]]]:
    def slots(index: int, size: int) -> Column[tuple[str, Fragmentation]]:
        def cell(row: tuple[str, Fragmentation]) -> str:
            found = row[1].sizes[index]
            return f"{found.slots:,}" + (f"→{found.best_slots:,}" if found.best_slots != found.slots else "")

        return Column(f"SLOTS OF {size}" if not index else f"OF {size}", cell, True)

    return [
        Column("POOL", lambda row: row[0]),
        Column("OBSERVED", lambda row: percent(row[1].observed), True),
        Column("RECLAIMABLE", lambda row: percent(row[1].reclaimable), True),
        Column("STUCK", lambda row: percent(row[1].stuck), True),
        Column("PRESSURE", lambda row: percent(row[1].pending_pressure), True),
        Column("SCORE", lambda row: percent(row[1].score), True),
        *(slots(*entry) for entry in enumerate(sizes)),
    ]


def problem_line(problem: Problem) -> Cell:
    name, space, rest = problem.text.partition(" ")
    return [(name, "bold"), space + rest]


PROBLEMS: list[Column[Problem]] = [
    Column(
        "GPUS", lambda p: toned(f"{p.gpus:,}", "warn bold") if p.gpus else toned("-", "dim"), True, lambda p: -p.gpus
    ),
    Column("NEEDS ATTENTION", problem_line, least=20),
]


def wanted_first(gpus: Sequence[str], wanted: str) -> Sequence[str]:
    words = wanted.lower().split()
    return sorted(gpus, key=lambda gpu: not any(word in gpu.lower() for word in words)) if words else gpus


def identities(placement: Placement, short: bool = False, wanted: str = "") -> Cell:
    gpus = wanted_first(placement.gpus, wanted)
    if not gpus:
        return toned(UNKNOWN, "dim")
    lacking = placement.count - len(gpus) if placement.unit == "gpu" else 0
    shown = gpus[0][:12] + (f" +{len(gpus) - 1}" if gpus[1:] else "") if short else " ".join(gpus)
    return [shown, (f" ({lacking} unknown)" if lacking > 0 else "", "dim")]


def placement_status(placement: Placement) -> Cell:
    if placement.stale:
        return toned("stale claim", "bad")
    return toned(placement.trouble, "bad") if placement.trouble else toned("ready" if placement.pod else "held", "dim")


def holder_name(placement: Placement) -> Cell:
    return [(f"{placement.namespace}/", "dim"), placement.pod or placement.workload]


def placement_columns(at: float, short: bool = False, wanted: str = "") -> list[Column[Placement]]:
    return [
        Column("HOLDER", holder_name, order=lambda p: (p.namespace, p.pod or p.workload), least=26, name=True),
        Column("WORKLOAD", lambda p: p.workload, order=lambda p: p.workload, rank=3),
        Column("NODE", lambda p: p.node, order=lambda p: p.node),
        Column("POOL", lambda p: p.pool or UNKNOWN, order=lambda p: p.pool or "", rank=4),
        Column("GPUS", lambda p: amount(p.count, p.unit), True, lambda p: -p.count),
        Column("UUID", lambda p: identities(p, short, wanted), order=lambda p: (not p.gpus, p.gpus), rank=1),
        Column("FOR", lambda p: age(p.placed_at, at), True, lambda p: p.placed_at or at, rank=2),
        Column("STATUS", placement_status, order=lambda p: not (p.trouble or p.stale), least=8),
    ]


def searched(placement: Placement) -> str:
    p = placement
    return " ".join((p.holder, p.workload, p.node, p.pool or "", p.trouble or "", *p.gpus, *p.runs))


def released_columns(now: float) -> list[Column[Placement]]:
    today = local_time(now, "%F")

    def clock(at: float | None, approximate: bool) -> Cell:
        if at is None:
            return toned("still held", "good")
        return "~" * approximate + local_time(at, "%H:%M:%S" if local_time(at, "%F") == today else "%m-%d %H:%M")

    def length(placement: Placement) -> float:
        return (placement.released_at or now) - (placement.placed_at or now)

    holder, workload, node, pool, gpus, uuid, *_ = placement_columns(now, short=True)
    return [
        *(holder, workload, node, pool, gpus),
        Column("UUID", uuid.cell, order=uuid.order, rank=2),
        Column("PLACED", lambda p: clock(p.placed_at, p.placed_approximate), True, lambda p: -(p.placed_at or 0)),
        Column(
            "RELEASED", lambda p: clock(p.released_at, bool(p.released_after)), True, lambda p: -(p.released_at or now)
        ),
        Column("FOR", lambda p: duration(length(p)), True, lambda p: -length(p), rank=2),
        Column("WHY", lambda p: toned(p.end_reason or "", "dim"), rank=1, least=9),
    ]


CARDS: list[Column[tuple[str, str, Card]]] = [
    Column("POOL", lambda row: row[0]),
    Column("NODE", lambda row: row[1]),
    Column("UUID", lambda row: row[2].uuid or toned(UNKNOWN, "dim")),
    Column("STATE", lambda row: state_word(row[2].state)),
    Column("HOLDER OR REASON", lambda row: ", ".join(p.holder for p in row[2].holders) or row[2].reason or ""),
]


def node_columns(free_known: bool) -> list[Column[NodeState]]:
    def status(state: NodeState) -> Cell:
        withdrawn = sum(offer.withdrawn for offer in state.offers)
        notes = [*state.host.reasons, *[f"{withdrawn} withdrawn"] * bool(withdrawn), *state.host.notes]
        if notes:
            return toned("; ".join(notes), "warn")
        adopted = any(offer.supply.unlabelled_as for offer in state.offers)
        return toned("ready, lacks the product label", "warn") if adopted else toned("ready", "dim")

    def total(field: str) -> Column[NodeState]:
        def of(state: NodeState) -> int:
            return sum(getattr(offer, field) for offer in state.offers)

        def cell(state: NodeState) -> str:
            if field == "free" and not free_known:
                return UNKNOWN
            return " + ".join(amount(getattr(offer, field), offer.supply.unit) for offer in state.offers)

        return Column(field.upper().replace("ABLE", ""), cell, True, lambda state: -of(state))

    return [
        Column("NODE", lambda s: s.name),
        Column("POOLS", lambda s: ", ".join(offer.supply.pool for offer in s.offers), rank=1),
        *map(total, ("total", "held", "free", "unavailable")),
        Column("STATUS", status, least=12),
    ]


def pending_columns(moment: Moment) -> list[Column[Waiting]]:
    def verdict(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return state_word(found.verdict) if found else toned("…", "dim")

    def why(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return found.summary if found else ""

    def fix(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return _gentlest_fix(moment, found) if found else ""

    at = moment.fleet.at
    return [
        Column("POD", lambda w: [(f"{w.pod.namespace}/", "dim"), w.pod.name]),
        Column("WORKLOAD", lambda w: w.workload, rank=2),
        Column("GPUS", lambda w: str(w.count), True, lambda w: -w.count),
        Column("AGE", lambda w: age(w.pod.created_at, at), True, lambda w: w.pod.created_at or at),
        Column("VERDICT", verdict),
        Column("GENTLEST FIX", fix),
        Column("WHY", why, least=40),
    ]


def _gentlest_fix(moment: Moment, verdict: Verdict) -> str:
    if verdict.verdict == "fragmentation":
        return f"move {counted(verdict.moves or 0, 'pod')}"
    nearest = moment.fleet.nodes.get(verdict.node or "")
    if verdict.verdict == "selector" and nearest and any(o.supply.unlabelled_as for o in nearest.offers):
        return f"label {nearest.name}"
    return _FIXES.get(verdict.verdict, "")


def gang_summary(gang: Gang) -> str:
    if gang.note or not gang.waiting_on:
        return gang.note or ""
    return gang_trouble(gang).removeprefix("waits on ").removeprefix("has ")


def gang_columns(at: float) -> list[Column[Gang]]:
    def wasted(gang: Gang) -> Cell:
        hours = gang.gpu_hours_waiting(at)
        return toned(UNKNOWN, "dim") if hours is None else toned(f"{hours:,.1f}", "warn" if hours else "dim")

    def left(gang: Gang) -> str:
        return duration(gang.deadline_at - at) if gang.deadline_at and gang.state != "finished" else ""

    return [
        Column("GANG", lambda g: [(f"{g.namespace}/", "dim"), g.name]),
        Column("KIND", lambda g: g.kind, rank=1),
        Column("STATE", lambda g: state_word(g.state), order=gravity),
        Column(
            "READY",
            lambda g: f"{g.ready}/{'?' if g.expected is None else g.expected}",
            True,
            lambda g: g.ready,
            rising=True,
        ),
        Column("GPUS", lambda g: str(g.held), True, lambda g: -g.held),
        Column("LOST H", wasted, True, lambda g: -(g.gpu_hours_waiting(at) or 0)),
        Column("DEADLINE", left, True, lambda g: g.deadline_at or float("inf"), rank=2, rising=True),
        Column("WAITS ON", gang_summary, least=20),
    ]


def _blocked(quota: Quota) -> Cell:
    if quota.blocked:
        remedy = f"; a limit of {quota.unblocked_at} admits all" if quota.unblocked_at else ""
        return toned(f"{counted(quota.blocked, 'gpu')}{remedy}", "warn")
    waiting = counted(quota.waiting_workloads, "workload") if quota.waiting_workloads else "none"
    return toned("not evaluated: it has scopes" if quota.scoped else waiting, "dim")


QUOTAS: list[Column[Quota]] = [
    Column("QUOTA", lambda q: [(f"{q.namespace or q.kind}/", "dim"), q.name]),
    Column("RESOURCE", lambda q: q.resource + (f" ({q.flavor})" if q.flavor else ""), rank=1),
    Column("USED", lambda q: f"{'?' if q.used is None else q.used}/{q.hard}", True, lambda q: -(q.used or 0)),
    Column("BLOCKED DEMAND", _blocked, order=lambda q: -q.blocked, least=24),
]


def profile_of(state: NodeState) -> Profile | None:
    return state.report.profile if state.report else None


def findings_by_node(moment: Moment) -> dict[str, list[Finding]]:
    found: dict[str, list[Finding]] = {}
    for finding in moment.findings:
        found.setdefault(finding.backend, []).append(finding)
    return found


def profile_columns(moment: Moment) -> list[Column[NodeState]]:
    findings = findings_by_node(moment)

    def facts(state: NodeState) -> Profile:
        return profile_of(state) or Profile(backend=state.name)

    def speed(title: str, field: str, scale: float, rank: int) -> Column[NodeState]:
        def value(state: NodeState) -> int | None:
            found: int | None = getattr(facts(state).benchmark or Benchmark(), field)
            return found

        def cell(state: NodeState) -> Cell:
            return toned("-", "dim") if (found := value(state)) is None else f"{found / scale:,.1f}"

        return Column(title, cell, True, lambda state: value(state) or 0, rank, rising=True)

    def verdict(state: NodeState) -> Cell:
        if state.name in findings:
            return toned("; ".join(finding.text for finding in findings[state.name]), "warn")
        return toned("none" if profile_of(state) else "has no agent, and so no profile", "dim")

    def measured(state: NodeState) -> Cell:
        return age(facts(state).profiled_at, moment.fleet.at) if profile_of(state) else toned("never", "dim")

    return [
        Column("NODE", lambda s: s.name),
        Column("MEASURED AS", lambda s: facts(s).measured_class or toned("-", "dim"), rank=1),
        Column("AGE", measured, True, lambda s: facts(s).profiled_at or 0),
        Column(
            "CORES",
            lambda s: str(facts(s).cpu_cores or "-"),
            True,
            lambda s: facts(s).cpu_cores or 0,
            rank=4,
            rising=True,
        ),
        speed("CPU MOPS", "cpu_ops_per_sec", 1e6, 2),
        speed("MEM GB/S", "mem_bytes_per_sec", 1e9, 3),
        Column("DRIVER", lambda s: next((gpu.driver for gpu in facts(s).gpus if gpu.driver), "-"), rank=5),
        Column("FINDINGS", verdict, order=lambda s: s.name not in findings, least=32),
    ]
