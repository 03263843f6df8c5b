"""Scores and verdicts for a Fleet. Unchanged pools and identical pods are worked out once."""

from collections.abc import Mapping

from msgspec import Struct

from poolwatch.core.diagnosis import verdicts
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.records import Key
from poolwatch.core.model.verdicts import Verdict
from poolwatch.core.planning import fragmentation
from poolwatch.core.planning.fragmentation import Fragmentation, Outlook
from poolwatch.core.planning.planner import PoolPlanner


class Analysis(Struct, frozen=True):
    """A pool whose free GPUs are unknown has no score and no outlook."""

    scores: Mapping[str, Fragmentation] = {}
    outlooks: Mapping[str, Outlook] = {}
    verdicts: Mapping[Key, Verdict] = {}


class Analyst:
    """Keeps what it has worked out from one Fleet to the next. For use by one thread at a time."""

    def __init__(self) -> None:
        self._planners: dict[str, PoolPlanner] = {}

    def planners(self, fleet: Fleet) -> list[PoolPlanner]:
        known = self._planners
        self._planners = {
            pool.name: planner
            if (planner := known.get(pool.name)) and planner.pool is pool
            else PoolPlanner(pool, fleet.rules.sizes)
            for pool in fleet.pools
        }
        return list(self._planners.values())

    def planner(self, fleet: Fleet, pool: str) -> PoolPlanner:
        self.planners(fleet)
        return self._planners[fleet.pool(pool).name]

    def analyse(self, fleet: Fleet) -> Analysis:
        planners = self.planners(fleet)
        scores, outlooks = {}, {}
        for planner in planners:
            if planner.pool.free is not None:
                pending = [w for w in fleet.pending if planner.usable_by(w.resource, w.count, w.need.constraints)]
                scores[planner.pool.name] = fragmentation.score(planner, pending, fleet.rules, fleet.at)
                outlooks[planner.pool.name] = fragmentation.outlook(planner, fleet.rules.sizes[-1])
        by_kind: dict[object, Verdict] = {}
        by_pod = {}
        for waiting in fleet.pending:
            kind = (waiting.resource, waiting.count, waiting.wanted, waiting.need, waiting.pod.gates)
            if kind not in by_kind:
                by_kind[kind] = verdicts.verdict_for(fleet, waiting, planners)
            by_pod[waiting.pod.key] = by_kind[kind]
        return Analysis(scores, outlooks, by_pod)


def analyse(fleet: Fleet) -> Analysis:
    return Analyst().analyse(fleet)
