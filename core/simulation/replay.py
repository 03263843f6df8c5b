"""Past jobs, run again on the cluster as it was and as it might be."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import cycle, islice
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.inventory.parts import FleetParts, assemble
from poolwatch.core.model.fleet import Fleet, Host
from poolwatch.core.model.kube.snapshot import ADMISSION_TABLES
from poolwatch.core.simulation.durations import Durations
from poolwatch.core.simulation.model import Model, Task
from poolwatch.core.simulation.outcome import Outcome, outcome
from poolwatch.core.simulation.past import PastJob
from poolwatch.core.simulation.play import Play
from poolwatch.core.words import counted, near_names, timestamp

# So many jobs are played for each cluster, which sets how many runs there are.
_JOBS, _FEWEST_RUNS, _MOST_RUNS, _STEPS_A_JOB = 60_000, 2, 9, 20
_HOSTNAME = "kubernetes.io/hostname"


class Presence(NamedTuple):
    """A node, and the spans in which it took pods."""

    host: Host
    spans: Sequence[tuple[float, float]]


class WhatIfs(Struct, frozen=True):
    """`nodes` are by pool, and `quotas` by queue or namespace."""

    nodes: Mapping[str, int] = {}
    quotas: Mapping[str, int] = {}
    packing: bool = False

    def __str__(self) -> str:
        nodes = (
            f"{abs(n):,} {'more' if n > 0 else 'fewer'} node{'s' * (abs(n) != 1)} in {pool}"
            for pool, n in self.nodes.items()
        )
        quotas = (f"a quota of {counted(count, 'gpu')} for {name}" for name, count in self.quotas.items())
        return ", ".join((*nodes, *quotas, *["bin-packing"] * self.packing))


class Replay(Struct, frozen=True, kw_only=True):
    """Each list has one outcome for each seed, the shortest mean wait first."""

    since: float
    until: float
    change: WhatIfs
    actual: Outcome
    baseline: Sequence[Outcome]
    changed: Sequence[Outcome] = ()


class Period(NamedTuple):
    since: float
    until: float
    nodes: Sequence[Presence]
    jobs: Sequence[PastJob]


def replay(
    today: Fleet, period: Period, change: WhatIfs, prices: Mapping[str, float], progress: Callable[[float], None]
) -> Replay:
    """The queues and the pods that have no GPU are today's. `progress` may raise to cancel it."""
    since, until = period[:2]
    if not any(job.arrived >= since for job in period.jobs):
        raise PoolwatchError(f"No GPU job is known to have arrived between {timestamp(since)} and {timestamp(until)}")
    pools = {supply.pool for each in period.nodes for supply in each.host.supplies}
    nodes = {_pool_meant(typed, pools): count for typed, count in change.nodes.items()}
    if len(nodes) < len(change.nodes):
        raise PoolwatchError("One pool is given twice")
    change = replace(change, nodes=nodes)
    changes = [WhatIfs(), *[change] * bool(str(change))]
    clusters = [_Cluster(today, period._replace(nodes=_resized(period, each.nodes)), each, prices) for each in changes]
    runs = max(_FEWEST_RUNS, min(_MOST_RUNS, _JOBS // len(period.jobs)))

    def played(number: int, seed: int) -> Outcome:
        return clusters[number].run(
            seed, lambda share: progress((number * runs + seed + share) / (len(changes) * runs))
        )

    found = [
        sorted((played(number, seed) for seed in range(runs)), key=lambda each: each.mean_wait)
        for number in range(len(changes))
    ]
    held = sum(
        job.gpus * max(0, min(job.end or until, until) - max(job.start, since)) for job in period.jobs if job.start
    )
    starts = ((job, job.start if (job.start or inf) <= until else None) for job in period.jobs if job.arrived >= since)
    actual = replace(outcome(starts, held, found[0][0].gpu_hours, since, until), cost=found[0][0].cost)
    return Replay(
        since=since, until=until, change=change, actual=actual, baseline=found[0], changed=found[1] if found[1:] else ()
    )


def _pool_meant(typed: str, pools: Collection[str]) -> str:
    """A word of its name will do, if no other has it. A10 is no word of A100."""
    word = re.compile(rf"\b{re.escape(typed)}\b", re.IGNORECASE)
    found = [typed] if typed in pools else [*filter(word.search, pools)]
    if len(found) != 1:
        raise PoolwatchError(f"There is no pool {typed}. {near_names(typed, pools)}")
    return found[0]


def _resized(period: Period, more: Mapping[str, int]) -> list[Presence]:
    nodes = [*period.nodes]
    for pool, count in more.items():
        own = [each for each in nodes if any(supply.pool == pool for supply in each.host.supplies)]
        if not own or -count > len(own):
            raise PoolwatchError(f"{pool} has only {counted(len(own), 'node')}")
        own.sort(key=lambda each: sum(start - end for start, end in each.spans))
        gone = {each.host.name for each in own[: max(0, -count)]}
        nodes = [each for each in nodes if each.host.name not in gone]
        for number, (host, _) in enumerate(islice(cycle(own), max(0, count))):
            assert host.node is not None
            name = f"{host.name}+{number}"
            node = replace(host.node, name=name, labels=host.node.labels | {_HOSTNAME: name})
            nodes.append(Presence(replace(host, name=name, node=node), [period[:2]]))
    return nodes


class _Cluster:
    def __init__(self, today: Fleet, period: Period, change: WhatIfs, prices: Mapping[str, float]) -> None:
        self._period, hosts = period, tuple(each.host for each in period.nodes)
        loads = {host.name: state.load for host in hosts if (state := today.nodes.get(host.name.partition("+")[0]))}
        origin = replace(today.origin, unreadable=())
        fleet = assemble(FleetParts(hosts=hosts, loads=loads, quotas=today.quotas), period.until, origin, today.rules)
        tables = {name: getattr(today.snapshot, name) for name in ADMISSION_TABLES.values()}
        self._model = Model(replace(fleet, snapshot=replace(fleet.snapshot, **tables)), change.quotas)
        self._holders: list[tuple[Task, float]] = []
        self._tasks = dict(self._arrivals())
        self._board = self._model.board(change.packing)
        for task, _ in self._holders:
            for seat in task.seats:
                self._board.shift(*seat, 1)
        hours = [
            (supply.pool, supply.allocatable * sum(end - start for start, end in spans) / 3600)
            for host, spans in period.nodes
            for supply in host.supplies
        ]
        self._gpu_hours = sum(each for _, each in hours)
        self._cost = (
            sum(prices[pool] * each for pool, each in hours) if all(pool in prices for pool, _ in hours) else None
        )

    def _arrivals(self) -> Iterator[tuple[Task, PastJob]]:
        (since, _, _, jobs), model = self._period, self._model
        kinds = {roles: model.kind([ask.pod_set(n) for ask, n in roles]) for roles in {job.roles: None for job in jobs}}
        durations = Durations(jobs if any(job.start is None for job in jobs) else ())
        for job in jobs:
            task = Task(job.title, kinds[job.roles], job.arrived)
            if job.start is None:
                like = durations.like(job.title, job.roles[0][0], job.gpus)
                task.lasts, task.leaves = like.at(0.5) if like else inf, job.end or inf
            else:
                task.lasts = (job.end or inf) - max(job.start, since)
            nodes = [model.index.numbers.get(pod.node) for pod in job.pods]
            if (job.start or inf) < since and None not in nodes and not job.roles[1:]:
                task.seats = tuple((node or 0, task.kind.ways[0].pods[0][0]) for node in nodes)
                self._holders.append((task, job.end or inf))
            else:
                yield task, job

    def run(self, seed: int, progress: Callable[[float], None]) -> Outcome:
        since, until, nodes, jobs = self._period
        play = Play(board := self._board.copied(), self._model.quotas.accounts, self._holders, since, seed)
        board.open = 0
        for host, spans in nodes:
            for at in (at for span in spans for at in span if at < until):
                play.toggle_nodes(at, 1 << self._model.index.numbers[host.name])
        steps = _STEPS_A_JOB * len(jobs) + 2 * sum(len(each.spans) for each in nodes)
        if not play.run([*self._tasks], until, steps, lambda: progress((play.now - since) / (until - since))):
            raise PoolwatchError("The jobs preempt each other too often to be played to the end: try a shorter period")
        held = sum(change * (until - at) for at, change in play.changes)
        starts = ((job, play.started.get(task)) for task, job in self._tasks.items() if job.arrived >= since)
        return replace(outcome(starts, held, self._gpu_hours, since, until), cost=self._cost)
