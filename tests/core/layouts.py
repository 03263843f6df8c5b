"""Seeded pools, and a search for the fewest moves that shares no code with the planner."""

from dataclasses import dataclass
from typing import NamedTuple

from tests.core.builders import replica
from tests.support.objects import node, pod


class Task(NamedTuple):
    gpus: int
    cpus: int
    zone: str = ""


class Machine(NamedTuple):
    gpus: int
    cpus: int
    zone: str


def admits(machine, tasks, task):
    room = sum(t.gpus for t in (*tasks, task)) <= machine.gpus and sum(t.cpus for t in (*tasks, task)) <= machine.cpus
    return room and task.zone in ("", machine.zone)


def task_pod(name, task, on=None, make=pod):
    return make(name, task.gpus, on, cpu=str(task.cpus), nodeSelector={"zone": task.zone} if task.zone else {})


@dataclass
class Layout:
    """`pinned` and `movable` hold the tasks of each machine."""

    machines: list
    pinned: list
    movable: list

    def objects(self):
        for n, machine in enumerate(self.machines):
            yield node(f"n{n}", machine.gpus, cpu=str(machine.cpus), labels={"zone": machine.zone})
            yield from (task_pod(f"pin-{n}-{i}", task, f"n{n}") for i, task in enumerate(self.pinned[n]))
            yield from (task_pod(f"pod-{n}-{i}", task, f"n{n}", replica) for i, task in enumerate(self.movable[n]))

    def seats(self, state, task):
        return any(admits(m, (*self.pinned[n], *state[n]), task) for n, m in enumerate(self.machines))

    def slots(self, state, size):
        used = (sum(task.gpus for task in (*self.pinned[n], *state[n])) for n in range(len(state)))
        return sum((machine.gpus - held) // size for machine, held in zip(self.machines, used, strict=True))

    def reachable(self):
        """Every arrangement with its distance in moves, nearest first. A pod may move any number of times."""
        level = {tuple(tuple(sorted(tasks)) for tasks in self.movable)}
        seen, distance = set(level), 0
        while level:
            yield from ((state, distance) for state in level)
            level = {after for state in level for after in self._one_move(state)} - seen
            seen |= level
            distance += 1

    def _one_move(self, state):
        for source, tasks in enumerate(state):
            for at, task in enumerate(tasks):
                for target, machine in enumerate(self.machines):
                    if target != source and admits(machine, (*self.pinned[target], *state[target]), task):
                        after = list(state)
                        after[source] = tasks[:at] + tasks[at + 1 :]
                        after[target] = tuple(sorted((*state[target], task)))
                        yield tuple(after)

    def replay(self, plan):
        """The arrangement after a plan. Fails if a move takes a pinned pod or has no room."""
        where = {f"pod-{n}-{i}": (n, task) for n, tasks in enumerate(self.movable) for i, task in enumerate(tasks)}

        def state():
            return [[task for at, task in where.values() if at == n] for n in range(len(self.machines))]

        for move in plan.moves:
            assert move.placement.pod in where, "a pinned pod was moved"
            (source, task), target = where[move.placement.pod], int(move.target[1:])
            assert (move.placement.node, source != target) == (f"n{source}", True)
            assert admits(self.machines[target], (*self.pinned[target], *state()[target]), task)
            where[move.placement.pod] = target, task
        return state()


def any_task(rng, sizes):
    return Task(rng.choice(sizes), rng.choice([4, 4, 4, 8, 24]), rng.choice(["", "", "", "", "", "", "a"]))


def any_layout(rng, nodes, movers):
    """Tight on purpose: about one node's worth of GPUs is free, and scattered."""
    machines = [Machine(8, rng.choice([48, 64]), rng.choice("aab")) for _ in range(nodes)]
    layout = Layout(machines, [[] for _ in machines], [[] for _ in machines])
    free, leave = 8 * nodes, rng.randint(8, 10 + nodes // 2)
    for _ in range(30 * nodes):
        n, task = rng.randrange(nodes), any_task(rng, [1, 1, 2, 2, 3, 3, 4, 4, 5, 6])
        here = (*layout.pinned[n], *layout.movable[n])
        emptiest = len(here) <= min(len(a) + len(b) for a, b in zip(layout.pinned, layout.movable, strict=True)) + 1
        if emptiest and free - task.gpus >= leave and admits(machines[n], here, task):
            movable = sum(map(len, layout.movable)) < movers and rng.random() < 0.9
            (layout.movable if movable else layout.pinned)[n].append(task)
            free -= task.gpus
    return layout


# The 5-GPU pod and the 4-GPU pod have to trade nodes, which they can only do if one of them waits on a third.
PARKING = Layout(
    [Machine(8, 64, "a")] * 3,
    [[], [Task(1, 8)], []],
    [[Task(3, 4), Task(3, 24)], [Task(5, 4)], [Task(4, 4)]],
)
