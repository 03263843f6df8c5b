"""What is worked out about one pool, kept for as long as its scheduling inputs do not change."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.core.errors import Interrupt
from poolwatch.core.model.fleet import Availability, Fleet, NodeState, Pool
from poolwatch.core.planning.packing import solve
from poolwatch.core.planning.packing.board import Board, is_only_reserved
from poolwatch.core.planning.packing.greedy import Greedy
from poolwatch.core.planning.packing.pieces import Shape
from poolwatch.core.planning.packing.solve import Solution
from poolwatch.core.scheduling.bitsets import bits_of, first, union
from poolwatch.core.scheduling.differences import Differences
from poolwatch.core.scheduling.scheduler import PodFit, Scheduler


class Seating(NamedTuple):
    board: Board
    seat: Shape
    solution: Solution


class _Solved(NamedTuple):
    amounts: tuple[int, ...]
    solution: Solution
    # What its node has to spare after the moves.
    spare: int


def _inputs(state: NodeState) -> object:
    """Not its report, nor the health of its pods."""
    return (
        state.host,
        state.offers,
        state.spare,
        [(p.key, p.pool, p.count, p.devices, p.movability) for p in state.placements],
    )


class PoolPlanner:
    def __init__(self, pool: Pool, fleet: Fleet, scheduler: Scheduler, interrupt: Interrupt) -> None:
        self.pool = pool
        self._sizes, self._unfit = fleet.rules.sizes, fleet.unfit
        self._scheduler, self._interrupt = scheduler, interrupt
        self._slots: dict[tuple[int, int | None], Solution] = {}
        self._seat_board: Board | None = None
        self._seats: dict[Hashable, list[_Solved]] = {}

    def follow(self, pool: Pool, scheduler: Scheduler, changed: Differences) -> bool:
        """Moves on to a later moment. Returns False, and is then of no more use, if its work no longer holds."""
        if changed.sweeping or len(pool.nodes) != len(self.pool.nodes) or pool.free != self.pool.free:
            return False
        before, now = self._scheduler.index.snapshot.nodes, scheduler.index.snapshot.nodes
        for old, new in zip(self.pool.nodes, pool.nodes, strict=True):
            if (old is not new and _inputs(old) != _inputs(new)) or before[old.name] is not now[new.name]:
                return False
        if any(
            board and board.move_filter.is_upset_by(changed) for board in (vars(self).get("board"), self._seat_board)
        ):
            return False
        self.pool, self._scheduler = pool, scheduler
        return True

    @cached_property
    def board(self) -> Board:
        return Board(self.pool, self._scheduler, self._interrupt, self._unfit)

    @cached_property
    def offers(self) -> list[tuple[NodeState, Availability]]:
        """Every node of the pool, schedulable or not."""
        return [(state, state.offer(self.pool.name)) for state in self.pool.nodes]

    @cached_property
    def _alike(self) -> list[tuple[Availability, int]]:
        """One offer for all the nodes that have the same counts, and those nodes as the scheduler's bits."""
        numbers, groups = self._scheduler.index.numbers, dict[Hashable, tuple[Availability, list[int]]]()
        for state, offer in self.offers:
            counts = offer.total, offer.held, offer.room, offer.open
            groups.setdefault(counts, (offer, []))[1].append(numbers[state.name])
        return [(offer, bits_of(nodes)) for offer, nodes in groups.values()]

    def _ranked(self, figure: Callable[[Availability], int]) -> list[tuple[int, int]]:
        """The nodes that have each value of a figure, the highest first."""
        groups: dict[int, int] = {}
        for offer, nodes in self._alike:
            groups[figure(offer)] = groups.get(figure(offer), 0) | nodes
        return sorted(groups.items(), reverse=True)

    @cached_property
    def _by_total(self) -> list[tuple[int, int]]:
        return self._ranked(lambda offer: offer.total)

    @cached_property
    def _by_room(self) -> list[tuple[int, int]]:
        return self._ranked(lambda offer: offer.room)

    @cached_property
    def open_nodes(self) -> int:
        return dict(self._ranked(lambda offer: offer.open)).get(True, 0)

    @cached_property
    def _by_idle_but_down(self) -> list[tuple[int, int]]:
        return self._ranked(lambda offer: offer.total - offer.held if offer.unavailable else 0)

    def idle_but_down(self, least: int) -> int:
        """The nodes that have so many idle GPUs only with some that are out of service."""
        idle = union(nodes for count, nodes in self._by_idle_but_down if count >= max(1, least))
        return idle & ~(self.open_nodes & union(nodes for room, nodes in self._by_room if room >= least))

    def nodes(self, least: int = 0) -> int:
        """Those that have at least so many GPUs."""
        return union(nodes for total, nodes in self._by_total if total >= least)

    def largest(self, among: int = -1) -> int | None:
        """The GPUs of the largest of some nodes; None if none is in this pool."""
        return next((total for total, nodes in self._by_total if nodes & among), None)

    def roomiest(self, among: int) -> int | None:
        return next((first(nodes & among) for _, nodes in self._by_room if nodes & among), None)

    @cached_property
    def demand(self) -> Counter[int]:
        """How many of the pool's pods ask for each number of GPUs."""
        placements = (placement for state in self.pool.nodes for placement in state.placements)
        return Counter(p.count for p in placements if p.pool == self.pool.name and p.pod is not None)

    @property
    def is_repacked(self) -> bool:
        return "repacks" in vars(self)

    @cached_property
    def repacks(self) -> list[list[int]]:
        """Free GPUs by node: as they are, and then after each repack that was found."""
        board = self.board
        layouts = [board.free()]
        seats = sorted({min(size, board.largest) for size in self._sizes} - {0, 1}, reverse=True)
        # A small pool can afford a repack that leads with each size in turn.
        for lead in range(len(seats) if solve.is_small(board) else min(1, len(seats))):
            greedy = Greedy(board, self.open_slots(seats[lead], None).steps)
            greedy.open_slots(board.seat(seats[lead]), 0)
            layouts.append(board.free(greedy.steps))
            for size in seats[lead + 1 :]:
                greedy.open_slots(board.seat(size), None)
                layouts.append(board.free(greedy.steps))
        return layouts

    def open_slots(self, size: int, wanted: int | None) -> Solution:
        if (size, wanted) not in self._slots:
            board = self.board
            refusals = board.move_filter.refusals
            self._slots[size, wanted] = _as_proven(board, refusals, solve.open_slots(board, size, wanted))
        return self._slots[size, wanted]

    @cached_property
    def _has_reserved_nodes(self) -> bool:
        return any(not offer.open and is_only_reserved(state) for state, offer in self.offers)

    def board_for(self, fit: PodFit) -> Board:
        """A pod whose rules read other pods needs them as they are now, and not as when the pool last changed."""
        board = self._seat_board or (None if self._has_reserved_nodes else self.board)
        if board is None or ((fit.dynamic or fit.nominees) and board.scheduler is not fit.scheduler):
            board, self._seats = Board(self.pool, self._scheduler, self._interrupt, self._unfit, reserved=True), {}
        self._seat_board = board
        return board

    def seat(self, count: int, fit: PodFit) -> Seating:
        """The moves that seat a pod. It takes no fewer than one that asks for less, so ask for the smallest first."""
        board = self.board_for(fit)
        refusals = board.move_filter.refusals
        seat, amounts = board.seat(count, fit), tuple(n for _, n in fit.pod.need.requests if n)
        solved = self._seats.setdefault((count, seat.admitted, fit.signature), [])
        lesser = [each.solution for each in solved if all(map(int.__le__, each.amounts, amounts))]
        if hopeless := next((solution for solution in lesser if not solution.steps), None):
            return Seating(board, seat, hopeless)
        floor = max(lesser, key=lambda solution: len(solution.steps), default=None)
        for _, solution, spare in solved if floor else ():
            if floor and len(solution.steps) == len(floor.steps) and seat.fits(spare):
                if not fit.nominees or board.move_filter.seats([*solution.steps], seat, solution.seat_node or 0):
                    return Seating(board, seat, replace(solution, exact=floor.exact))
        solution = solve.seat_pod(board, seat)
        solution = solution if len(solution.steps) == 1 else _as_proven(board, refusals, solution)
        spare = 0 if solution.seat_node is None else board.after(solution.steps)[solution.seat_node]
        solved.append(_Solved(amounts, solution, spare))
        return Seating(board, seat, solution)


def _as_proven(board: Board, refusals: int, solution: Solution) -> Solution:
    ruled = board.move_filter.refusals != refusals or board.move_filter.narrowed
    return replace(solution, exact=False) if ruled else solution
