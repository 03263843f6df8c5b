"""Plans: the fewest moves that open seats, or what blocks them."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Gang, Placement
from poolwatch.core.model.kube.cluster import CONTROLLERS
from poolwatch.core.planning.packing import solve
from poolwatch.core.planning.packing.board import Board, gpus_in
from poolwatch.core.planning.packing.pieces import Shape, Step
from poolwatch.core.planning.planner import PoolPlanner
from poolwatch.core.planning.steering import Procedure, procedure_for
from poolwatch.core.planning.steps import Move
from poolwatch.core.wording.outcomes import pin_text
from poolwatch.core.words import counted, some

_MOST_BLOCKERS = 5


class Stranded(Struct, frozen=True):
    """A pod that a drain leaves where it is."""

    placement: Placement
    reason: str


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
    stranded: tuple[Stranded, ...] = ()
    # The gangs that have a rank on a drained node.
    gangs: tuple[Gang, ...] = ()

    @property
    def headline(self) -> str:
        if self.stranded:
            return (
                f"{counted(len(self.moves), 'move')} to {self.goal}, and"
                f" {counted(len(self.stranded), 'pod')} that cannot move"
            )
        if self.procedure.steps.cordons:
            return f"{counted(len(self.moves), 'move')} to {self.goal}"
        if self.moves:
            method = "exact: no plan is shorter" if self.exact else "heuristic: a better plan may exist"
            return f"{counted(len(self.moves), 'move')} to {self.goal} ({method})"
        if self.reached:
            return f"No moves are needed to {self.goal}"
        return f"{'No plan exists' if self.exact else 'The bounded search found no plan'} to {self.goal}"


def plan_slots(fleet: Fleet, planner: PoolPlanner, size: int, wanted: int | None) -> Plan:
    pool = planner.pool.name
    require_known(planner)
    board = planner.board
    solution = planner.open_slots(size, wanted)
    before = solve.slots(board, board.free(), size)
    reached = solution.opened >= wanted if wanted else bool(solution.opened or before)
    seat = board.seat(min(size, board.largest or size))
    count = solution.opened or wanted
    slots = counted(count, f"{'more ' * bool(before)}slot") if count else f"{'more ' * bool(before)}slots"
    notes = [f"{counted(before, 'slot')} of this size can be used now, with no move."] if before else []
    if solve.span(board, size) > 1:
        notes.append(f"Each slot is {solve.span(board, size)} whole nodes: no single node has {size}.")
    if solution.opened and not reached:
        notes.append(f"That is fewer than the {wanted} asked for.")
    layouts = zip(board.states, board.free(), board.free(solution.steps), strict=True)
    seats = [(None, state.name) for state, now, then in layouts if then // seat.gpus > now // seat.gpus]
    moves = moves_of(board, solution.steps)
    procedure = procedure_for(fleet, moves, seats, slot=seat.gpus)
    if procedure.unguarded:
        notes.append(
            f"{counted(procedure.unguarded, 'node')} have such a slot already, and are too many to taint. "
            "A replacement may land on one and take it, and the run then stops."
        )
    return Plan(
        pool=pool,
        size=size,
        goal=f"open {slots} of {counted(size, planner.pool.unit)} in {pool}",
        slots=solution.opened,
        slots_before=before,
        reached=reached,
        exact=solution.exact,
        moves=moves,
        procedure=procedure,
        blockers=() if reached and solution.steps else blockers(board, seat, solution.steps, size),
        notes=(*notes, *cautions_for(fleet, solution.steps)),
    )


def require_known(planner: PoolPlanner) -> None:
    if planner.pool.free is None:
        raise PoolwatchError(
            f"Cannot plan in {planner.pool.name}: not every holder can be read, so its free GPUs are unknown"
        )


def moves_of(board: Board, steps: Sequence[Step]) -> tuple[Move, ...]:
    return tuple(Move(step.mover.placement, board.states[step.target].name) for step in steps)


def cautions_for(fleet: Fleet, steps: Sequence[Step]) -> list[str]:
    placements = [step.mover.placement for step in steps]
    return [*cautions_about(fleet, placements), *kept_off(fleet, placements)]


def kept_off(fleet: Fleet, placements: Sequence[Placement], drained: Sequence[str] = ()) -> list[str]:
    pools, unfit = {each.pool for each in placements}, sorted(fleet.unfit.difference(drained))
    roomy = [name for name in unfit if any(o.free and o.supply.pool in pools for o in fleet.nodes[name].offers)]
    return [f"Nothing is moved onto {some(roomy)}, which a diagnostic found wanting."] if roomy else []


def cautions_about(fleet: Fleet, placements: Sequence[Placement]) -> list[str]:
    needed = ("PodDisruptionBudget", "ResourceQuota", *CONTROLLERS)
    unread = [f"{kind}s" for kind in needed if placements and kind in fleet.origin.unreadable]
    cautions = [f"{some(unread, 4)} cannot be read, so a move may be refused."] if unread else []
    if loose := [p.holder for p in placements if any(not t.key for t in p.movability.need.constraints.tolerations)]:
        cautions.append(
            f"A taint may not steer {some(loose)}, which tolerates any key. If it lands back, the run stops."
        )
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
    open_to = (
        node for node in board.nodes_for(seat) if board.offers[node].total >= seat.gpus and not seat.fits(spare[node])
    )
    reasons = []
    for node in sorted(open_to, key=lambda node: (-free[node], node))[:_MOST_BLOCKERS]:
        state = board.states[node]
        pinned = [f"{p.holder} ({pin_text(p.movability.pin)})" for p in board.pinned(node)]
        if seat.fits(spare[node] + sum(mover.shape.takes for mover in board.residents[node])) or moved[node]:
            why = "no other node has room for the pods that would have to leave"
        elif pinned:
            why = f"these cannot move: {some(pinned)}"
        else:
            why = "it is too small even when its GPU pods have left"
        reasons.append(f"{state.name} has {counted(free[node], unit)} free: {why}")
    return tuple(reasons) or (f"no schedulable node of {board.pool.name} is both large enough and open to it",)
