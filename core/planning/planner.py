"""What is worked out about one pool, kept for as long as the pool does not change."""

from collections import Counter
from functools import cached_property

from poolwatch.core.model.constraints import Constraints, Need
from poolwatch.core.model.fleet import NodeState, Offer, Pool
from poolwatch.core.planning.packing import solve
from poolwatch.core.planning.packing.board import Board
from poolwatch.core.planning.packing.greedy import Greedy
from poolwatch.core.planning.packing.solve import Solution


class PoolPlanner:
    def __init__(self, pool: Pool, sizes: tuple[int, ...]) -> None:
        self.pool = pool
        self._sizes = sizes
        self._slots: dict[tuple[int, int | None], Solution] = {}
        self._seats: dict[tuple[int, Need], Solution] = {}
        self._largest_matching: dict[Constraints, int | None] = {}

    @cached_property
    def board(self) -> Board:
        return Board(self.pool)

    @cached_property
    def offers(self) -> list[tuple[NodeState, Offer]]:
        """Every node of the pool, schedulable or not, the one with the most room first."""
        offers = ((state, state.offer(self.pool.name)) for state in self.pool.nodes)
        return sorted(offers, key=lambda entry: -entry[1].room)

    @cached_property
    def largest(self) -> int:
        return max(offer.total for _, offer in self.offers)

    @cached_property
    def demand(self) -> Counter[int]:
        """How many of the pool's pods ask for each number of GPUs."""
        placements = (placement for state in self.pool.nodes for placement in state.placements)
        return Counter(p.count for p in placements if p.pool == self.pool.name and p.pod is not None)

    @cached_property
    def repacks(self) -> list[list[int]]:
        """Free GPUs by node: as they are, and then after each repack that was found."""
        board = self.board
        layouts = [board.free()]
        seats = sorted({min(size, board.largest) for size in self._sizes} - {0, 1}, reverse=True)
        # A small pool can afford a repack that leads with each size in turn.
        for lead in range(len(seats) if solve.is_small(board) else min(1, len(seats))):
            greedy = Greedy(board, self.open_slots(seats[lead], None).steps)
            greedy.open_slots(board.shape(seats[lead]), 0)
            layouts.append(board.free(greedy.steps))
            for size in seats[lead + 1 :]:
                greedy.open_slots(board.shape(size), None)
                layouts.append(board.free(greedy.steps))
        return layouts

    def largest_matching(self, constraints: Constraints) -> int | None:
        """The GPUs of the largest node that matches a pod's selector; None if no node does."""
        if not constraints.affinity:
            return self.largest
        if constraints not in self._largest_matching:
            best = None
            for state, offer in self.offers:
                node = state.host.node
                if node and offer.total > (best or 0) and not constraints.unmet(node.name, node.labels):
                    best = offer.total
            self._largest_matching[constraints] = best
        return self._largest_matching[constraints]

    def usable_by(self, resource: str, count: int, constraints: Constraints) -> bool:
        return resource in self.pool.resources and (self.largest_matching(constraints) or 0) >= count

    def open_slots(self, size: int, wanted: int | None) -> Solution:
        if (size, wanted) not in self._slots:
            self._slots[size, wanted] = solve.open_slots(self.board, size, wanted)
        return self._slots[size, wanted]

    def seat(self, count: int, need: Need) -> Solution:
        if (count, need) not in self._seats:
            self._seats[count, need] = solve.seat_pod(self.board, self.board.shape(count, need))
        return self._seats[count, need]
