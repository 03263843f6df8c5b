"""Scores and verdicts for a Fleet. Unchanged pools and similar pods are worked out once."""

from collections.abc import Callable, Hashable, Sequence

from msgspec.structs import replace

from poolwatch.core.diagnosis.analysis import Analysis
from poolwatch.core.diagnosis.job_preemption import may_preempt, with_gangs
from poolwatch.core.diagnosis.jobs import JobJudge, as_waiting
from poolwatch.core.diagnosis.overrides import behind_old_replicas, may_age, overridden, replicas_of, waiting_ranks
from poolwatch.core.diagnosis.verdicts import Diagnosis
from poolwatch.core.errors import Interrupt
from poolwatch.core.model.fleet import Fleet, Gang, Placement, Waiting
from poolwatch.core.model.jobs import JobVerdict, PodSet
from poolwatch.core.model.kube.records import Key
from poolwatch.core.model.kube.snapshot import Snapshot, pod_info
from poolwatch.core.model.verdicts import Obstacle, Preemption, Verdict, VerdictKind
from poolwatch.core.planning import fragmentation
from poolwatch.core.planning.planner import PoolPlanner
from poolwatch.core.scheduling.demand import recorded_info
from poolwatch.core.scheduling.differences import Differences, differences
from poolwatch.core.scheduling.preemption import Forecast, under_way
from poolwatch.core.scheduling.scheduler import PodFit, Scheduler

# A pod with one of these is not yet, or not known to be, refused for want of room.
_NO_PREEMPTION = (VerdictKind.GATED, VerdictKind.FITS, VerdictKind.UNKNOWN)


class Analyst:
    """Keeps what it has worked out from one Fleet to the next. For use by one thread at a time.

    Any other thread may set `interrupt.requested`. Work in hand then raises Interrupted, and all after it too.
    `between` is called between the steps of long work, and may ask for `first_verdicts`.
    """

    def __init__(self, interrupt: Interrupt | None = None, between: Callable[[], None] = lambda: None) -> None:
        self.interrupt, self._between = interrupt or Interrupt(), between
        self._scheduler = Scheduler(Snapshot())
        self._planners: dict[str, PoolPlanner] = {}
        self._fleet: Fleet | None = None
        self._jobs: dict[str, JobVerdict] = {}
        self._judge: JobJudge | None = None
        self._replicas: dict[Key, list[Placement]] = {}
        self._gang_of: dict[Key, Gang] = {}
        self._verdicts: dict[Key, Verdict] | None = None

    def _step(self) -> None:
        self.interrupt.check()
        self._between()

    def _follow(self, fleet: Fleet) -> None:
        if fleet is self._fleet:
            return
        if self._fleet is None or fleet.at < self._fleet.at or _timeless(fleet) != _timeless(self._fleet):
            self._verdicts = None
        changed = Differences()
        if fleet.snapshot is not self._scheduler.index.snapshot:
            changed = differences(self._scheduler.index, fleet.snapshot, self.interrupt)
            self._scheduler = Scheduler(fleet.snapshot, self._scheduler)
        if self._fleet is None or self._fleet.gangs is not fleet.gangs or self._fleet.snapshot is not fleet.snapshot:
            self._jobs, self._gang_of = {}, waiting_ranks(fleet)
        if self._fleet and self._fleet.unfit != fleet.unfit:
            self._planners, self._jobs, self._verdicts = {}, {}, None
        kept, self._fleet, self._judge, self._replicas = self._planners, fleet, None, {}
        self._planners = {
            pool.name: planner
            if (planner := kept.get(pool.name)) and planner.follow(pool, self._scheduler, changed)
            else PoolPlanner(pool, fleet, self._scheduler, self.interrupt)
            for pool in fleet.pools
        }

    def at_hand(self, fleet: Fleet, subject: Waiting | Gang) -> Fleet:
        """The Fleet that was last worked on, if it has the subject. Under churn a newer one would cost a new start."""
        last = self._fleet
        same_view = last and not last.origin.replay and not fleet.origin.replay
        return last if last and same_view and subject in (*last.pending, *last.gangs) else fleet

    def scheduler(self, fleet: Fleet) -> Scheduler:
        self._follow(fleet)
        return self._scheduler

    def planners(self, fleet: Fleet) -> list[PoolPlanner]:
        self._follow(fleet)
        return list(self._planners.values())

    def planner(self, fleet: Fleet, pool: str) -> PoolPlanner:
        self._follow(fleet)
        return self._planners[fleet.pool(pool).name]

    def fit(self, fleet: Fleet, waiting: Waiting) -> PodFit:
        return self.scheduler(fleet).fit(pod_info(waiting.pod) if fleet.snapshot.whole else recorded_info(waiting))

    def diagnosis(self, fleet: Fleet, waiting: Waiting, pool: PoolPlanner | None = None) -> Diagnosis:
        self._step()
        return Diagnosis(fleet, waiting, self.fit(fleet, waiting), [pool] if pool else self.planners(fleet), bool(pool))

    def judge(self, fleet: Fleet, pool: PoolPlanner | None = None) -> JobJudge:
        scheduler = self.scheduler(fleet)

        def alone(ranks: PodSet) -> Verdict:
            planners = [pool] if pool else self.planners(fleet)
            return Diagnosis(fleet, as_waiting(ranks), scheduler.fit(ranks.pod), planners, bool(pool)).verdict()

        if pool:
            return JobJudge(fleet, scheduler, alone, pool.nodes())
        self._judge = self._judge or JobJudge(fleet, scheduler, alone)
        return self._judge

    def job_verdict(self, fleet: Fleet, gang: Gang) -> JobVerdict | None:
        judge = self.judge(fleet)
        if gang.job and gang.title not in self._jobs:
            self._step()
            self._jobs[gang.title] = judge.verdict(gang.job)
        return self._jobs.get(gang.title)

    def gang_of(self, fleet: Fleet, pod: Key) -> Gang | None:
        """The gang of which a waiting pod is a rank."""
        self._follow(fleet)
        return self._gang_of.get(pod)

    def _in_context(self, diagnosis: Diagnosis, verdict: Verdict) -> Verdict:
        fleet, waiting = diagnosis.fleet, diagnosis.waiting
        if verdict.obstacle is Obstacle.GPUS and not verdict.moves and waiting.workload.startswith("Deployment/"):
            self._replicas = self._replicas or replicas_of(fleet)
            return behind_old_replicas(diagnosis, verdict, self._replicas)
        gang = self.gang_of(fleet, waiting.pod.key) if verdict.verdict is VerdictKind.FITS else None
        job = self.job_verdict(fleet, gang) if gang else None
        return (
            overridden(self.judge(fleet), waiting, verdict, gang, job)
            if verdict.verdict is VerdictKind.FITS
            else verdict
        )

    def verdicts(self, diagnoses: Sequence[Diagnosis]) -> list[Verdict]:
        """With their forecasts of preemption."""
        alike: dict[Hashable, Diagnosis] = {}
        keys = [(d.waiting.resource, d.waiting.wanted, d.waiting.pod.gates, d.among, d.fit) for d in diagnoses]
        alike.update(zip(keys, diagnoses, strict=True))
        found: dict[Hashable, Verdict] = {}
        families: dict[Hashable, list[Hashable]] = {}
        for key, diagnosis in sorted(alike.items(), key=lambda entry: entry[1].fit.pod.need.requests):
            self._step()
            fit, verdict = diagnosis.fit, diagnosis.verdict()
            found[key] = verdict
            if stopping := None if verdict.verdict in _NO_PREEMPTION else under_way(fit):
                found[key] = replace(verdict, preemption=with_gangs(diagnosis.fleet, stopping))
            elif verdict.verdict not in _NO_PREEMPTION and may_preempt(fit):
                families.setdefault((fit.signature, fit.pod.need.precedence, diagnosis.among), []).append(key)
        for family in families.values():
            eldest, told = alike[family[0]], dict[Preemption, Preemption]()
            forecast = Forecast([alike[key].fit for key in family], self.interrupt).run(eldest.among)
            for position, preemption in forecast.items():
                told[preemption] = told.get(preemption) or with_gangs(eldest.fleet, preemption)
                found[family[position]] = replace(found[family[position]], preemption=told[preemption])
        return [self._in_context(diagnosis, found[key]) for diagnosis, key in zip(diagnoses, keys, strict=True)]

    def first_verdicts(self, newer: Fleet, pods: Sequence[Waiting]) -> dict[Key, Verdict]:
        """Of pods in a newer Fleet, by the one that was last worked on. That is quick, and no older than the rest.

        A pod that needs something else that may be new, such as its gang or a claim, is left out.
        """
        if (fleet := self._fleet) is None or fleet.origin.replay:
            return {}
        ranks = waiting_ranks(newer)
        alone = [w for w in pods if not (w.pod.key in ranks or w.pod.claims or w.pod.volume_claims or w.pod.nominated)]
        found = self.verdicts([self.diagnosis(fleet, waiting) for waiting in alone])
        return {waiting.pod.key: verdict for waiting, verdict in zip(alone, found, strict=True)}

    def analyse(self, fleet: Fleet, earlier: Analysis | None = None) -> Analysis:
        """Repacks are slow. With `earlier`, only one changed pool is repacked. The others keep their scores."""
        planners, index = [p for p in self.planners(fleet) if p.pool.free is not None], self._scheduler.index
        every_rule = self.interrupt.each({waiting.need.constraints for waiting in fleet.pending})
        matching = {rules: index.matching(*rules.affinity) for rules in every_rule}
        earlier = earlier or Analysis()
        changed = [p.pool.name for p in planners if not p.is_repacked and p.pool.name in earlier.scores]
        trailing = tuple(name for name in dict.fromkeys((*earlier.trailing, *changed)) if name in changed)[1:]
        scores, outlooks = {}, {}
        for planner in planners:
            self._step()
            if (pool := planner.pool).name in trailing:
                scores[pool.name], outlooks[pool.name] = earlier.scores[pool.name], earlier.outlooks[pool.name]
                continue
            asking = (w for w in fleet.pending if w.resource in pool.resources)
            pending = [w for w in asking if (planner.largest(matching[w.need.constraints]) or 0) >= w.count]
            scores[pool.name] = fragmentation.score(planner, pending, fleet.rules, fleet.at)
            outlooks[pool.name] = fragmentation.outlook(planner, fleet.rules.sizes[-1])
        verdicts = self._every_verdict(fleet)
        jobs = {gang.title: found for gang in fleet.gangs if gang.job and (found := self.job_verdict(fleet, gang))}
        return Analysis(scores, outlooks, verdicts, jobs, trailing)

    def _every_verdict(self, fleet: Fleet) -> dict[Key, Verdict]:
        known = self._verdicts
        if known is None or any(may_age(waiting, known[waiting.pod.key]) for waiting in fleet.pending):
            found = self.verdicts([self.diagnosis(fleet, waiting) for waiting in fleet.pending])
            known = self._verdicts = dict(zip((waiting.pod.key for waiting in fleet.pending), found, strict=True))
        return known


def _timeless(fleet: Fleet) -> object:
    """All that verdicts read, but for the time."""
    return (
        id(fleet.snapshot),
        fleet.pending,
        fleet.gangs,
        fleet.pools,
        fleet.nodes,
        fleet.rules,
        fleet.origin.unreadable,
    )


def analyse(fleet: Fleet) -> Analysis:
    return Analyst().analyse(fleet)
