"""Every running job of a cluster at one look."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from poolwatch.core.runs.jobs import RunningJob
from poolwatch.core.runs.run import Run


class Judged(NamedTuple):
    job: RunningJob
    run: Run


class Survey(Struct, frozen=True, kw_only=True, dict=True):
    """`source` is empty where nothing measures the cards, and `problem` says why it gave nothing."""

    source: str = ""
    problem: str = ""
    # By title, and again by the key of each placement.
    jobs: Mapping[str, Judged] = {}
    of_placement: Mapping[str, Run] = {}
    # The titles of those whose past has been read.
    examined: frozenset[str] = frozenset()
    # Of the last ten minutes, from 0 to 1: by the key of a placement, and by the UUID of a card.
    utilisation: Mapping[str, float] = {}

    @cached_property
    def by_suspect(self) -> Mapping[str, list[Judged]]:
        """By node."""
        found: dict[str, list[Judged]] = {}
        for judged in self.jobs.values():
            for node in {each.node for each in judged.run.suspects}:
                found.setdefault(node, []).append(judged)
        return found
