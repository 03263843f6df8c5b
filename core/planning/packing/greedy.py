"""The bounded heuristic: empty the cheapest nodes first, into the tightest holes."""

import heapq
from collections.abc import Collection, Iterable, Iterator

from poolwatch.core.planning.packing.board import Board, Mover, Shape, Step, clearances, gpus_in

# How many ways to clear one node are tried, and how many nodes may be tried as the middle of a chain.
_CLEARANCES = 6
_CHAIN_NODES = 60
_FAILED_CHAINS = 60
_SEAT_NODES = 40


class Greedy:
    """A layout that can be changed one move at a time. Each pod moves at most once."""

    def __init__(self, board: Board, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        # Cheap nodes that were not cleared, perhaps only because other moves had come first.
        self.regrets: list[int] = []
        self._spare = list(board.spare)
        self._residents = [list(movers) for movers in board.residents]
        # No move may cost a slot of any of these sizes.
        self._keep: tuple[int, ...] = ()
        # Nodes by whether they could still be opened and by free GPUs, so that hopeless ones fill first.
        self._promising = [False] * len(self._spare)
        self._holes: dict[tuple[bool, int], dict[int, None]] = {}
        for node, spare in enumerate(self._spare):
            self._holes.setdefault((False, gpus_in(spare)), {})[node] = None
        for step in steps:
            if step.mover.again:
                self._residents[step.mover.home].append(step.mover)
            self._move(step.mover, step.target)

    def open_slots(self, seat: Shape, wanted: int | None, first: Collection[int] = ()) -> int:
        """Opens up to `wanted` more slots, on the nodes in `first` before others, and returns how many."""
        self._keep += (seat.gpus,)
        for node in range(len(self._spare)):
            self._set(node, self._spare[node], bool(self._ways(node, seat, 1)))
        opened = dearest = 0
        untried = {node: cost[0] for node in range(len(self._spare)) if (cost := self._cost(node, seat))}
        for chains in (False, True):
            costs = ((self._cost(node, seat), node) for node in range(len(self._spare)))
            queue = [(node not in first, cost, node) for cost, node in costs if cost]
            heapq.heapify(queue)
            failures = 0
            while queue and opened != wanted and failures < _FAILED_CHAINS and self._loose() >= seat.gpus:
                _, cost, node = heapq.heappop(queue)
                if cost == self._cost(node, seat):
                    mark = len(self.steps)
                    before = gpus_in(self._spare[node]) // seat.gpus
                    if not any(self._clear(node, way, chains) for way in self._ways(node, seat, _CLEARANCES)):
                        failures += chains
                        continue
                    untried.pop(node, None)
                    dearest = max(dearest, len(self.steps) - mark)
                    opened += gpus_in(self._spare[node]) // seat.gpus - max(0, before)
                    self._set(node, self._spare[node], bool(self._ways(node, seat, 1)))
                if again := self._cost(node, seat):
                    heapq.heappush(queue, (True, again, node))
        self.regrets = [node for node, moves in untried.items() if moves < dearest]
        return opened

    def seat_one(self, seat: Shape) -> tuple[int, list[Step]] | None:
        """The cheapest way found to make room for one pod. The layout is left as it was."""
        ways = (
            (node, way)
            for node in sorted(seat.nodes)
            for way in clearances(self._residents[node], self._spare[node], seat.takes, seat.mask, 2)
        )
        ranked = sorted(ways, key=lambda entry: (len(entry[1]), sum(m.shape.gpus for m in entry[1])))
        best: tuple[int, list[Step]] | None = None
        for chains, entries in ((False, ranked), (True, ranked[:_SEAT_NODES])):
            for node, way in entries:
                if best and len(way) + chains >= len(best[1]):
                    break
                if self._clear(node, way, chains):
                    if best is None or len(self.steps) < len(best[1]):
                        best = node, list(self.steps)
                    self._undo(0)
        return best

    def _loose(self) -> int:
        size = self._keep[-1]
        return sum(free % size * len(nodes) for (_, free), nodes in self._holes.items() if free > 0)

    def _ways(self, node: int, seat: Shape, most: int) -> list[tuple[Mover, ...]]:
        # A pod as large as the slot takes one wherever it goes.
        small = [mover for mover in self._residents[node] if mover.shape.gpus < seat.gpus]
        slots = max(0, gpus_in(self._spare[node])) // seat.gpus + 1
        return clearances(small, self._spare[node], slots * seat.takes, seat.mask, most) if small else []

    def _cost(self, node: int, seat: Shape) -> tuple[int, int] | None:
        ways = self._ways(node, seat, 1)
        return (len(ways[0]), sum(mover.shape.gpus for mover in ways[0])) if ways else None

    def _clear(self, node: int, leaving: tuple[Mover, ...], chains: bool, avoid: int | None = None) -> bool:
        mark = len(self.steps)
        for mover in leaving:
            target = next(self._targets(mover.shape, (node, avoid)), None)
            if target is None and chains:
                target = self._make_room(mover)
            if target is None:
                self._undo(mark)
                return False
            self._move(mover, target)
        return True

    def _harmless(self, free: int, after: int) -> bool:
        return after >= 0 and all(after // size >= free // size for size in self._keep)

    def _targets(self, shape: Shape, avoid: tuple[int | None, ...]) -> Iterator[int]:
        takes, mask, spare = shape.takes, shape.mask, self._spare
        for key in sorted(self._holes):
            if self._harmless(key[1], key[1] - shape.gpus):
                for node in self._holes[key]:
                    if (spare[node] - takes) & mask == mask and node in shape.nodes and node not in avoid:
                        yield node

    def _make_room(self, mover: Mover) -> int | None:
        """A chain: move other pods off a node so that this one fits there."""
        shape = mover.shape
        options: list[tuple[int, tuple[Mover, ...]]] = []
        for key in sorted(self._holes, key=lambda key: (key[0], -key[1])):
            kept = max((key[1] // size * size for size in self._keep), default=0) if key[1] > 0 else 0
            for node in self._holes[key]:
                if node != mover.home and node in shape.nodes and len(options) < _CHAIN_NODES:
                    others = [m for m in self._residents[node] if m.shape is not shape]
                    if others:
                        ways = clearances(others, self._spare[node], shape.takes + kept, shape.mask, 2)
                        options += [(node, way) for way in ways]
        for node, way in sorted(options, key=lambda option: len(option[1])):
            if self._clear(node, way, chains=False, avoid=mover.home):
                return node
        return None

    def _set(self, node: int, spare: int, promising: bool) -> None:
        key = (self._promising[node], gpus_in(self._spare[node]))
        del self._holes[key][node]
        if not self._holes[key]:
            del self._holes[key]
        self._spare[node], self._promising[node] = spare, promising
        self._holes.setdefault((promising, gpus_in(spare)), {})[node] = None

    def _shift(self, takes: int, source: int, target: int) -> None:
        self._set(source, self._spare[source] + takes, self._promising[source])
        self._set(target, self._spare[target] - takes, self._promising[target])

    def _move(self, mover: Mover, target: int) -> None:
        self._residents[mover.home].remove(mover)
        self._shift(mover.shape.takes, mover.home, target)
        self.steps.append(Step(mover, target))

    def _undo(self, mark: int) -> None:
        while len(self.steps) > mark:
            step = self.steps.pop()
            residents = self._residents[step.mover.home]
            residents.append(step.mover)
            residents.sort(key=lambda mover: (-mover.shape.gpus, mover.shape.number))
            self._shift(step.mover.shape.takes, step.target, step.mover.home)
