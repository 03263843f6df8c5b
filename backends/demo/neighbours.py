"""The demo's other clusters, which `--contexts all` shows. Neither runs the agent."""

from collections.abc import Iterator
from random import Random

from poolwatch.backends.demo.lanes import Lane, replica
from poolwatch.backends.demo.machines import CLOUD_MACHINES, GPU, L40S, LAB_MACHINES, PRODUCT
from poolwatch.backends.demo.runs import Run
from poolwatch.backends.demo.story import DAY, HOUR, MINUTE
from poolwatch.backends.demo.world import LINGER, Object, World, node_objects, run_objects

MAIN, CLOUD, LAB = CLUSTERS = ("demo", "demo-cloud", "demo-lab")
_MACHINES = {CLOUD: CLOUD_MACHINES, LAB: LAB_MACHINES}
_CLOUD_NODES = [machine.name for machine in CLOUD_MACHINES]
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


class Neighbour(World):
    def __init__(self, cluster: str, seed: int, opened: float) -> None:
        super().__init__(opened, _residents(cluster, seed, opened), _lanes(cluster, seed, opened))
        self._machines = _MACHINES[cluster]

    def objects_at(self, at: float, linger: float = LINGER) -> list[Object]:
        runs = (run for run in self.runs(at, linger) if at < run.end + linger)
        found = [each for run in runs for each in run_objects(run, run.stage(at))]
        since = self.opened - _DOWN_FOR
        for machine in self._machines:
            found += node_objects(machine, silent_since=since if machine.name == _DOWN and at >= since else None)
        return found


def _lanes(cluster: str, seed: int, now: float) -> Iterator[Lane]:
    for namespace, title, node, seats, minutes in _BATCH[cluster]:
        period = minutes * MINUTE
        yield Lane(seed, namespace, "Job", title, node, tuple(seats), period, now - (DAY // period + 1.5) * period)


def _residents(cluster: str, seed: int, now: float) -> Iterator[Run]:
    dice = Random(seed)
    for namespace, deployment, node, seats in _SERVICES[cluster]:
        name, owner, labels = replica(deployment, seed, node)
        yield Run(namespace, name, now - dice.randrange(DAY, 5 * DAY), node, tuple(seats), owner=owner, labels=labels)
    if cluster == LAB:
        refusal = f"0/5 nodes are available: 1 node(s) were not ready, 4 Insufficient {GPU}."
        wanted = {"nodeSelector": {PRODUCT: L40S.product}}
        yield Run("vision", "render-set", now - 2 * HOUR, asks=(GPU, 4), spec=wanted, unschedulable=refusal)
