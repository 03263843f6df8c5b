"""The demo's other clusters, which `--contexts all` shows. Neither runs the agent."""

from collections.abc import Iterator
from functools import lru_cache
from random import Random

import msgspec

from poolwatch.backends.demo.lanes import Lane, replica
from poolwatch.backends.demo.machines import (
    A100,
    GPU,
    H100,
    L40S,
    PRODUCT,
    RACK,
    Json,
    Machine,
    node_object,
    slice_object,
)
from poolwatch.backends.demo.runs import Run, Stage, objects_of
from poolwatch.backends.demo.story import DAY, HOUR, MINUTE
from poolwatch.backends.demo.world import LINGER, Object, World
from poolwatch.core.words import timestamp

MAIN, CLOUD, LAB = CLUSTERS = ("demo", "demo-cloud", "demo-lab")
_CLOUD_NODES = [f"ip-10-2-{64 + n // 8}-{17 + n * 23 % 200}.us-east-2.compute.internal" for n in range(24)]
_MACHINES = {
    CLOUD: [Machine(name, H100) for name in _CLOUD_NODES],
    LAB: [*(Machine(f"lab-a100-{n}", A100) for n in (1, 2, 3)), *(Machine(f"lab-l40s-{n}", L40S) for n in (1, 2))],
}
_BY_NAME = {machine.name: machine for machines in _MACHINES.values() for machine in machines}
_DOWN, _DOWN_FOR = "lab-l40s-2", 3 * HOUR
# Namespace, Deployment, node, seats.
_SERVICES = {
    CLOUD: [("serving", "chat-405b", node, range(8)) for node in _CLOUD_NODES[:3]],
    LAB: [("teaching", "course-hub", "lab-a100-1", range(2)), ("vision", "labeller", "lab-l40s-1", range(3))],
}
# Namespace, title, node, seats, period in minutes.
_BATCH = {
    CLOUD: [
        ("evals", "safety-eval", _CLOUD_NODES[3], range(4), 140),
        ("research", "rlhf", _CLOUD_NODES[4], range(8), 230),
    ],
    LAB: [("teaching", "homework", "lab-a100-2", range(4), 90), ("research", "probe", "lab-a100-3", range(6), 200)],
}


class _NeighbourRun(Run):
    @property
    def machine(self) -> Machine | None:
        return _BY_NAME[self.node] if self.node else None


@lru_cache(maxsize=256)
def _here(run: Run) -> Run:
    return _NeighbourRun(**vars(run))


def _encoded(each: Json) -> Object:
    return Object(each["apiVersion"], each["kind"], msgspec.json.encode(each))


@lru_cache(maxsize=256)
def _run_objects(run: Run, stage: Stage) -> tuple[Object, ...]:
    return tuple(map(_encoded, objects_of(run, stage, 0)))


@lru_cache(maxsize=64)
def _node_objects(machine: Machine, down_since: float | None) -> tuple[Object, ...]:
    # The first cluster reads a node's rack from its name.
    node = node_object(Machine("h100-01", machine.model), False, 0)
    rack = {RACK: f"block-{_CLOUD_NODES.index(machine.name) // 8}"} if machine.name in _CLOUD_NODES else {}
    labels = node["metadata"]["labels"] | rack
    node["metadata"] = {"name": machine.name, "labels": labels | {"kubernetes.io/hostname": machine.name}}
    if down_since:
        silent = {"reason": "NodeStatusUnknown", "lastTransitionTime": timestamp(down_since)}
        node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown", **silent}]
    return tuple(map(_encoded, [node, *([] if machine.model.resource else [slice_object(machine)])]))


class Neighbour(World):
    def __init__(self, cluster: str, seed: int, opened: float) -> None:
        self.opened, self.profiles = opened, {}
        self._machines = _MACHINES[cluster]
        self._residents = [*_residents(cluster, seed, opened)]
        self._lanes = [
            Lane(seed, namespace, "Job", title, node, tuple(seats), period, opened - (DAY // period + 1.5) * period)
            for namespace, title, node, seats, minutes in _BATCH[cluster]
            for period in [minutes * MINUTE]
        ]

    def runs(self, at: float, linger: float = LINGER) -> list[Run]:
        return [*map(_here, super().runs(at, linger))]

    def objects_at(self, at: float, linger: float = LINGER) -> list[Object]:
        runs = (run for run in self.runs(at, linger) if at < run.end + linger)
        found = [each for run in runs for each in _run_objects(run, run.stage(at))]
        since = self.opened - _DOWN_FOR
        for machine in self._machines:
            found += _node_objects(machine, since if machine.name == _DOWN and at >= since else None)
        return found


def _residents(cluster: str, seed: int, now: float) -> Iterator[Run]:
    dice = Random(seed)
    for namespace, deployment, node, seats in _SERVICES[cluster]:
        name, owner, labels = replica(deployment, seed, node)
        yield Run(namespace, name, now - dice.randrange(DAY, 5 * DAY), node, tuple(seats), owner=owner, labels=labels)
    if cluster == LAB:
        refusal = f"0/5 nodes are available: 1 node(s) were not ready, 4 Insufficient {GPU}."
        wanted = {"nodeSelector": {PRODUCT: L40S.product}}
        yield Run("vision", "render-set", now - 2 * HOUR, asks=(GPU, 4), spec=wanted, unschedulable=refusal)
