"""The exact search: branch and bound over the moves that an overfull node forces.

Seats are booked first. While a node is overfull, one of its pods must leave, which may overfill another.
Once none is, the moves need an order in which each has room; if there is none, some target has to lose one
more pod. Every shortest plan in which no pod moves twice arises this way.
"""

from collections.abc import Mapping

from poolwatch.core.planning.packing.board import Board, Mover, Shape, Step, fewest_departures, gpus_in


class OutOfEffort(Exception):
    pass


class Search:
    """`best` is only ever replaced by a shorter plan, and `seats` is the booking that it serves."""

    def __init__(self, board: Board, effort: int, shorter_than: int | None) -> None:
        self.best: list[Step] | None = None
        self.seats: Mapping[int, int] = {}
        # Whether some moves had room in the end but in no order. Only then can moving a pod twice help.
        self.deadlocked = False
        self.residents = _mobile(board)
        self.bound = shorter_than or sum(map(len, self.residents)) + 1
        self._board = board
        self._effort = effort
        self._final = list(board.spare)
        self._leavable = [sum(mover.shape.takes for mover in movers) for movers in self.residents]
        self._steps: list[Step] = []
        self._seen: set[tuple[tuple[int, int, int], ...]] = set()

    def spend(self, effort: int) -> None:
        self._effort -= effort
        if self._effort < 0:
            raise OutOfEffort

    def least(self, node: int, seat: Shape, count: int) -> int | None:
        """A lower bound on the moves that `count` seats on a node take."""
        if not count:
            return 0
        return fewest_departures(self.residents[node], self._board.spare[node] - count * seat.takes, seat.mask)

    def book(self, seat: Shape, seats: Mapping[int, int]) -> None:
        before = self.best
        self._seen.clear()
        for node, count in seats.items():
            self._final[node] -= count * seat.takes
        try:
            self._extend(dict.fromkeys(seats, seat.mask))
        finally:
            self.seats = self.seats if self.best is before else seats
        for node, count in seats.items():
            self._final[node] += count * seat.takes

    def _extend(self, masks: dict[int, int]) -> None:
        self.spend(1)
        overfull = [node for node, mask in masks.items() if self._final[node] & mask != mask]
        least = 0
        for node in overfull:
            departures = fewest_departures(self.residents[node], self._final[node], masks[node])
            if departures is None:
                return
            least += departures
        if len(self._steps) + least >= self.bound:
            return
        if overfull:
            sources = [min(overfull, key=lambda node: len(self.residents[node]))]
        else:
            ordered, stuck = self._order()
            if ordered is not None:
                self.best, self.bound = ordered, len(ordered)
                return
            self.deadlocked = True
            sources, least = sorted(stuck), 1
        for source in sources:
            for mover in list({mover.shape.number: mover for mover in self.residents[source]}.values()):
                for target in self._targets(mover):
                    if len(self._steps) + least >= self.bound:
                        return
                    self._try(mover, target, masks)

    def _targets(self, mover: Mover) -> list[int]:
        shape = mover.shape
        self.spend(len(shape.nodes) // 50)
        possible = (n for n in shape.nodes if n != mover.home and shape.fits(self._final[n] + self._leavable[n]))
        return sorted(possible, key=lambda n: (not shape.fits(self._final[n]), gpus_in(self._final[n]), n))

    def _try(self, mover: Mover, target: int, masks: dict[int, int]) -> None:
        self._steps.append(Step(mover, target))
        key = tuple(sorted([(s.mover.home, s.mover.shape.number, s.target) for s in self._steps]))
        if key not in self._seen:
            self._seen.add(key)
            takes, home = mover.shape.takes, mover.home
            stayers = self.residents[home]
            self.residents[home] = [other for other in stayers if other is not mover]
            self._final[home] += takes
            self._leavable[home] -= takes
            self._final[target] -= takes
            self._extend({**masks, target: masks.get(target, 0) | mover.shape.mask})
            self._final[target] += takes
            self._leavable[home] += takes
            self._final[home] -= takes
            self.residents[home] = stayers
        self._steps.pop()

    def _order(self) -> tuple[list[Step] | None, set[int]]:
        """An order in which every step has room; or else None, and the targets that were found full."""
        steps = self._steps
        spare = {node: self._board.spare[node] for step in steps for node in (step.mover.home, step.target)}
        dead_ends: set[int] = set()
        full: set[int] = set()

        def complete(done: int) -> list[Step] | None:
            if done == (1 << len(steps)) - 1:
                return []
            if done in dead_ends:
                return None
            dead_ends.add(done)
            for index, step in enumerate(steps):
                if done >> index & 1:
                    continue
                if not step.mover.shape.fits(spare[step.target]):
                    full.add(step.target)
                    continue
                spare[step.target] -= step.mover.shape.takes
                spare[step.mover.home] += step.mover.shape.takes
                if (rest := complete(done | 1 << index)) is not None:
                    return [step, *rest]
                spare[step.target] += step.mover.shape.takes
                spare[step.mover.home] -= step.mover.shape.takes
            return None

        ordered = complete(0)
        self.spend(len(dead_ends) // 4)
        return ordered, full


def _mobile(board: Board) -> list[list[Mover]]:
    """Each node's pods that could ever move: those with room somewhere once other such pods have left."""
    free = sum(board.free())
    roomiest = list(board.spare)
    waiting = [mover for movers in board.residents for mover in movers if mover.shape.gpus <= free]
    mobile: list[list[Mover]] = [[] for _ in board.residents]
    while waiting:
        homes: dict[Shape, list[int]] = {}
        for shape in {mover.shape for mover in waiting}:
            fitting = (node for node in shape.nodes if shape.fits(roomiest[node]))
            homes[shape] = [node for node, _ in zip(fitting, range(2), strict=False)]
        freed = [mover for mover in waiting if any(node != mover.home for node in homes[mover.shape])]
        if not freed:
            break
        for mover in freed:
            mobile[mover.home].append(mover)
            roomiest[mover.home] += mover.shape.takes
        gone = set(freed)
        waiting = [mover for mover in waiting if mover not in gone]
    return mobile
