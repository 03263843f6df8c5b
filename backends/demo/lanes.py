"""Seats that one run after another passes through. Any moment can be worked out without those before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from random import Random

from poolwatch.backends.demo.runs import Run

_FAILURES = (None,) * 8 + ("OOMKilled", "Error")


def suffix(*parts: object, length: int = 5) -> str:
    """Like those that Kubernetes adds to names."""
    return "".join(Random(repr(parts)).choices("bcdfghjklmnpqrstvwxz2456789", k=length))


def replica(deployment: str, *parts: object) -> tuple[str, str, dict[str, str]]:
    """A Deployment's pod: its name, owner and labels."""
    version = suffix(deployment, length=8)
    name = f"{deployment}-{version}-{suffix(deployment, *parts)}"
    return name, f"ReplicaSet/{deployment}-{version}", {"app": deployment, "pod-template-hash": version}


@dataclass(frozen=True, eq=False)
class Lane:
    """Each `period` after `opens` holds one run, owned by a `kind` named after `title`."""

    seed: int
    namespace: str
    kind: str
    title: str
    node: str
    seats: tuple[int, ...]
    period: int
    opens: float
    closes: float = inf

    def runs(self, since: float, until: float) -> Iterator[Run]:
        """Those whose turn overlaps the span, and the one before them."""
        first, last = (int((min(at, self.closes) - self.opens) // self.period) for at in (since, until))
        for turn in range(max(0, first - 1), last + 1):
            if (run := _run(self, turn)).start < run.end:
                yield run


@lru_cache(maxsize=1024)
def _run(lane: Lane, turn: int) -> Run:
    key = (lane.seed, lane.node, lane.seats, turn)
    dice = Random(repr(key))
    begins = lane.opens + turn * lane.period
    start = begins + 4 + int(lane.period * dice.uniform(0.02, 0.2))
    end = min(begins + int(lane.period * dice.uniform(0.7, 0.98)), lane.closes)
    owner_name = f"{lane.title}-{suffix('owner', *key, length=4)}"
    name, owner, labels = f"{owner_name}-{suffix(*key)}", f"{lane.kind}/{owner_name}", dict[str, str]()
    workload = {}
    if lane.kind == "Deployment":
        name, owner, labels = replica(lane.title, *key)
    elif lane.kind == "Workload":
        name, workload = f"orw-{owner_name}", {"trainingKind": "fft", "modelID": f"run-{suffix('run', *key)}"}
    return Run(
        lane.namespace,
        name,
        start,
        lane.node,
        lane.seats,
        end,
        owner,
        utilisation=dice.randint(55, 96),
        failure=dice.choice(_FAILURES) if lane.kind == "Job" else None,
        labels=labels,
        workload=workload,
    )
