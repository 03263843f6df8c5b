"""Plans: the fewest moves that open seats, or what blocks them."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from poolwatch.core import verdicts
from poolwatch.core.analysis import Analyst
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.fleet import Fleet, Placement, Waiting
from poolwatch.core.packing import solve
from poolwatch.core.packing.board import Board, Shape, Step, gpus_in
from poolwatch.core.packing.solve import Solution
from poolwatch.core.steering import Procedure, procedure
from poolwatch.core.study import Study
from poolwatch.core.words import counted, some

_MOST_BLOCKERS = 5


class Move(Struct, frozen=True):
    placement: Placement
    target: str


class Plan(Struct, frozen=True, kw_only=True):
    """`slots` is how many seats the moves open, beyond the `slots_before` that exist."""

    pool: str | None
    size: int
    goal: str
    slots: int = 0
    slots_before: int = 0
    reached: bool = False
    exact: bool = True
    moves: tuple[Move, ...] = ()
    procedure: Procedure = Procedure()
    blockers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        if self.moves:
            method = "exact: no plan is shorter" if self.exact else "heuristic: a better plan may exist"
            return f"{counted(len(self.moves), 'move')} to {self.goal} ({method})"
        if self.reached:
            return f"No moves are needed to {self.goal}"
        return f"{'No plan exists' if self.exact else 'The bounded search found no plan'} to {self.goal}"


def plan_slots(fleet: Fleet, analyst: Analyst, pool: str, size: int, wanted: int | None) -> Plan:
    study = analyst.study(fleet, pool)
    _require_known(study)
    board = study.board
    solution = study.open_slots(size, wanted)
    before = solve.slots(board, board.free(), size)
    reached = solution.opened >= wanted if wanted else bool(solution.opened or before)
    seat = board.shape(min(size, board.largest or size))
    count = solution.opened or wanted
    slots = counted(count, f"{'more ' * bool(before)}slot") if count else f"{'more ' * bool(before)}slots"
    notes = [f"{counted(before, 'slot')} of this size can be used now, with no move."] if before else []
    if solve.span(board, size) > 1:
        notes.append(f"Each slot is {solve.span(board, size)} whole nodes: no single node has {size}.")
    if solution.opened and not reached:
        notes.append(f"That is fewer than the {wanted} asked for.")
    after = board.after(solution.steps)
    seats = [node for node, spare in enumerate(after) if gpus_in(spare) >= seat.gpus]
    return Plan(
        pool=pool,
        size=size,
        goal=f"open {slots} of {counted(size, study.pool.unit)} in {pool}",
        slots=solution.opened,
        slots_before=before,
        reached=reached,
        exact=solution.exact,
        moves=_moves(board, solution.steps),
        procedure=procedure(fleet, board, solution.steps, seats, None),
        blockers=() if reached and solution.steps else blockers(board, seat, solution.steps, size),
        notes=(*notes, *_cautions(fleet, solution.steps)),
    )


def plan_pod(fleet: Fleet, analyst: Analyst, waiting: Waiting) -> Plan:
    studies = analyst.studies(fleet)
    verdict = verdicts.judge(fleet, waiting, studies)
    goal = f"seat {waiting.pod.namespace}/{waiting.pod.name}"
    if verdict.moves is None or verdict.pool is None:
        pools = verdicts.usable(waiting, studies)
        for study in pools:
            _require_known(study)
        room = bool(pools) and not {"fits", "unknown"}.isdisjoint(verdict.causes)
        reasons = [] if room else [f"{verdict.verdict}: {verdict.summary}"]
        # A pod whose claims are all allocated needs no more GPUs, so their layout is not what blocks it.
        for study in pools if waiting.wanted and not room else ():
            reasons += blockers(study.board, study.board.shape(waiting.wanted, waiting.need), (), waiting.wanted)
        exact = room or all(study.seat(waiting.wanted, waiting.need).exact for study in pools)
        notes = (verdict.summary,) if room else ()
        return Plan(
            pool=verdict.pool,
            size=waiting.count,
            goal=goal,
            slots_before=int(room),
            reached=room,
            exact=exact,
            blockers=tuple(reasons),
            notes=notes,
        )
    study = analyst.study(fleet, verdict.pool)
    solution: Solution = study.seat(waiting.wanted, waiting.need)
    assert solution.seat_node is not None
    gentler = (
        []
        if verdict.verdict == "fragmentation"
        else [f"Look first at its verdict, {verdict.verdict}: {verdict.summary}."]
    )
    if unevaluated := waiting.need.constraints.unevaluated:
        gentler.append(f"It may still not be seated, because this is not evaluated: {', '.join(unevaluated)}.")
    return Plan(
        pool=verdict.pool,
        size=waiting.count,
        goal=f"{goal} on {study.board.states[solution.seat_node].name}",
        slots=1,
        reached=True,
        exact=all(s.seat(waiting.wanted, waiting.need).exact for s in verdicts.usable(waiting, studies)),
        moves=_moves(study.board, solution.steps),
        procedure=procedure(fleet, study.board, solution.steps, [solution.seat_node], waiting),
        notes=(*gentler, *_cautions(fleet, solution.steps)),
    )


def _require_known(study: Study) -> None:
    if study.pool.free is None:
        raise PoolwatchError(
            f"Cannot plan in {study.pool.name}: not every holder can be read, so its free GPUs are unknown"
        )


def _moves(board: Board, steps: Sequence[Step]) -> tuple[Move, ...]:
    return tuple(Move(step.mover.placement, board.states[step.target].name) for step in steps)


def _cautions(fleet: Fleet, steps: Sequence[Step]) -> list[str]:
    cautions = []
    if steps and "PodDisruptionBudget" in fleet.origin.blind:
        cautions.append("Disruption budgets cannot be read, so an eviction may be refused.")
    placements = (step.mover.placement for step in steps)
    loose = [p.holder for p in placements if any(not t.key for t in p.mobility.need.constraints.tolerations)]
    if loose:
        cautions.append(f"A taint may not steer {some(loose)}, which tolerates any key. Check where it lands.")
    return cautions


def blockers(board: Board, seat: Shape, steps: Sequence[Step], size: int) -> tuple[str, ...]:
    """Why no further seat opens after these steps, starting with the nodes that come closest."""
    unit = board.pool.unit
    spare = board.after(steps)
    free = [max(0, gpus_in(value)) for value in spare]
    loose = sum(count % seat.gpus for count in free) if seat.gpus == size else sum(free) % size
    if not board.states:
        return (f"no node of {board.pool.name} is schedulable",)
    if loose < size and (seat.takes == seat.gpus or sum(free) < size):
        left = f"only {counted(loose, unit)}" if loose else "nothing"
        return (f"{board.pool.name} has {left} free outside whole slots",)
    moved = Counter(step.mover.home for step in steps)
    open_to = (node for node in seat.nodes if board.offers[node].total >= seat.gpus and not seat.fits(spare[node]))
    reasons = []
    for node in sorted(open_to, key=lambda node: (-free[node], node))[:_MOST_BLOCKERS]:
        state = board.states[node]
        pinned = [f"{p.holder} ({p.mobility.pin})" for p in board.pinned(node)]
        if seat.fits(spare[node] + sum(mover.shape.takes for mover in board.residents[node])) or moved[node]:
            why = "no other node has room for the pods that would have to leave"
        elif pinned:
            why = f"pinned by {some(pinned)}"
        else:
            why = "it is too small even when its GPU pods have left"
        reasons.append(f"{state.name} has {counted(free[node], unit)} free: {why}")
    return tuple(reasons) or (f"no schedulable node of {board.pool.name} is both large enough and open to it",)
