"""Scores and verdicts for a Fleet. Unchanged pools and identical pods are worked out once."""

from collections.abc import Mapping

from msgspec import Struct

from poolwatch.core import fragmentation, verdicts
from poolwatch.core.fleet import Fleet
from poolwatch.core.fragmentation import Fragmentation, Outlook
from poolwatch.core.records import Key
from poolwatch.core.study import Study
from poolwatch.core.verdicts import Verdict


class Analysis(Struct, frozen=True):
    """A pool whose free GPUs are unknown has no score and no outlook."""

    scores: Mapping[str, Fragmentation] = {}
    outlooks: Mapping[str, Outlook] = {}
    verdicts: Mapping[Key, Verdict] = {}


class Analyst:
    """Keeps what it has worked out from one Fleet to the next. For use by one thread at a time."""

    def __init__(self) -> None:
        self._studies: dict[str, Study] = {}

    def studies(self, fleet: Fleet) -> list[Study]:
        known = self._studies
        self._studies = {
            pool.name: study
            if (study := known.get(pool.name)) and study.pool is pool
            else Study(pool, fleet.rules.sizes)
            for pool in fleet.pools
        }
        return list(self._studies.values())

    def study(self, fleet: Fleet, pool: str) -> Study:
        self.studies(fleet)
        return self._studies[fleet.pool(pool).name]

    def analyse(self, fleet: Fleet) -> Analysis:
        studies = self.studies(fleet)
        scores, outlooks = {}, {}
        for study in studies:
            if study.pool.free is not None:
                pending = [w for w in fleet.pending if study.usable_by(w.resource, w.count, w.need.constraints)]
                scores[study.pool.name] = fragmentation.score(study, pending, fleet.rules, fleet.at)
                outlooks[study.pool.name] = fragmentation.outlook(study, fleet.rules.sizes[-1])
        by_kind: dict[object, Verdict] = {}
        by_pod = {}
        for waiting in fleet.pending:
            kind = (waiting.resource, waiting.count, waiting.wanted, waiting.need, waiting.pod.gates)
            if kind not in by_kind:
                by_kind[kind] = verdicts.judge(fleet, waiting, studies)
            by_pod[waiting.pod.key] = by_kind[kind]
        return Analysis(scores, outlooks, by_pod)


def analyse(fleet: Fleet) -> Analysis:
    return Analyst().analyse(fleet)
