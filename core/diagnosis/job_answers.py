"""The full answer for a job: its verdict, the nearest thing that would start, and by when room is sure to open."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.jobs import JobJudge, stages
from poolwatch.core.diagnosis.submission import cluster_of, submitted_job, with_companions
from poolwatch.core.diagnosis.trial import imagined, pools_to_try
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.gangs.asks import ranks_of
from poolwatch.core.gangs.quotas import barrier
from poolwatch.core.model.fleet import Fleet, Gang
from poolwatch.core.model.jobs import Job, JobVerdict, Manifest
from poolwatch.core.model.outcomes import GangState
from poolwatch.core.model.records import Role
from poolwatch.core.model.verdicts import Obstacle, VerdictKind
from poolwatch.core.planning.gang_moves import Opening, open_for
from poolwatch.core.planning.planner import PoolPlanner
from poolwatch.core.scheduling.demand import counted_need
from poolwatch.core.scheduling.seats import Seater
from poolwatch.core.scheduling.topology import levels
from poolwatch.core.wording.outcomes import gang_summary
from poolwatch.core.words import counted, near_names, some

_ROOM = (Obstacle.GPUS, Obstacle.TOPOLOGY, Obstacle.RESOURCE)
_MOST_DEADLINES = 50


class Variant(NamedTuple):
    """A job like it that would start now. `level` is the label that it would stay within, if any."""

    pods: int
    gpus: int
    level: str | None


class JobAnswer(Struct, frozen=True, kw_only=True):
    title: str
    job: Job
    found: JobVerdict
    gang: Gang | None = None
    pool: str | None = None
    by_pool: tuple[tuple[str, JobVerdict], ...] = ()
    variants: tuple[Variant, ...] = ()
    # What the search for moves came to, if there was one.
    search: Opening | None = None
    # By when the holders' own deadlines will have made room.
    room_by: float | None = None

    @property
    def opening(self) -> Opening | None:
        return self.search if self.search and self.search.steps else None


def find_gang(fleet: Fleet, namespace: str | None, kind: str, name: str) -> Gang | None:
    spelt = kind.lower().partition(".")[0]
    named = (gang for gang in fleet.gangs if gang.name == name and namespace in (None, gang.namespace))
    found = [gang for gang in named if spelt in (gang.kind.lower(), f"{gang.kind.lower()}s")]
    if found[1:]:
        raise PoolwatchError(f"Several gangs are named {kind}/{name}: {some([g.title for g in found])}. Give -n")
    return found[0] if found else None


def explain_gang(fleet: Fleet, analyst: Analyst, gang: Gang) -> JobAnswer:
    if gang.job is None:
        unseated = gang.state in (GangState.QUEUED, GangState.BLOCKED, GangState.PARTIAL) or gang.unmet
        why = "what its pods ask for is not in the data" if unseated else "no GPU rank waits for a seat"
        raise PoolwatchError(f"{gang.title} is {': '.join(filter(None, (gang.state, gang_summary(gang))))}; {why}")
    return replace(_answer(analyst, analyst.judge(fleet), gang.title, gang.job), gang=gang)


def explain_manifest(fleet: Fleet, analyst: Analyst, manifest: Manifest) -> JobAnswer:
    fleet = with_companions(fleet, manifest)
    title = some([f"{each.group.namespace}/{each.kind}/{each.group.name}" for each in manifest.jobs])
    return _answer(analyst, analyst.judge(fleet), title, submitted_job(fleet, manifest))


class Sized(NamedTuple):
    """A job that is described by its size alone."""

    gpus: int
    pods: int
    within: str | None = None
    requests: dict[str, int] | None = None
    namespace: str | None = None

    def job(self, fleet: Fleet, planner: PoolPlanner) -> Job:
        known = {key for info in fleet.snapshot.nodes.values() for key in info.node.labels} if self.within else set()
        if self.within and self.within not in known:
            raise PoolwatchError(f"No node has the label {self.within}. {near_names(self.within, known)}")
        cluster, pod = cluster_of(fleet), imagined(planner, self.gpus, self.requests or {}, self.namespace).pod
        role = Role(self.pods, pod)
        ranks = replace(ranks_of(cluster, role, self.within, None), resource=planner.pool.resources[0], gpus=self.gpus)
        in_way = barrier(cluster, self.namespace, [role]) if self.namespace else None
        return Job(ranks=(ranks,), barrier=in_way.reason if in_way else None)


def explain_size(fleet: Fleet, analyst: Analyst, size: Sized, pool: str | None = None) -> JobAnswer:
    """It stays within one pool, and is taken to tolerate the taints that are routine there."""
    tried = [(planner, size.job(fleet, planner)) for planner in pools_to_try(fleet, analyst, pool)]
    verdicts = [analyst.judge(fleet, planner).verdict(job) for planner, job in tried]
    ranking = [(not v.fits, v.verdict is VerdictKind.TOO_LARGE, -(v.seats or 0), v.fits is not None) for v in verdicts]
    planner, job = tried[ranking.index(min(ranking))]
    title = f"a job of {counted(size.pods, 'pod')} with {counted(size.gpus, planner.pool.unit)} each"
    by_pool = tuple(zip((each.pool.name for each, _ in tried), verdicts, strict=True))
    return replace(_answer(analyst, analyst.judge(fleet, planner), title, job), pool=planner.pool.name, by_pool=by_pool)


def opening_for(analyst: Analyst, judge: JobJudge, job: Job) -> Opening:
    """The fewest moves found, in any one pool, after which every pod has a seat."""
    trials = [trial for trial in judge.best(job)[0] if trial.lacking]
    roles = trials[0].seater.roles if len(trials) == 1 else ()
    resources = {role.resource for role in roles}
    pools = (p for p in analyst.planners(judge.fleet) if p.pool.free and p.nodes() & judge.among)
    found = [open_for(p, judge.scheduler, roles, job, judge.among) for p in pools if resources & {*p.pool.resources}]
    shortest = min((each for each in found if each.steps), key=lambda each: len(each.steps), default=Opening())
    return shortest._replace(exact=len(trials) == 1 and all(each.exact for each in found))


def _answer(analyst: Analyst, judge: JobJudge, title: str, job: Job) -> JobAnswer:
    found = judge.verdict(job)
    pools = (state.first_pool for name, _ in found.nodes if (state := judge.fleet.nodes.get(name)))
    answer = JobAnswer(title=title, job=job, found=found, pool=next(filter(None, pools), None))
    if found.fits is not False:
        return answer
    answer = replace(answer, variants=tuple(_variants(judge, job, found)))
    if found.obstacle not in _ROOM or found.verdict is VerdictKind.TOO_LARGE:
        return answer
    opening = opening_for(analyst, judge, job)
    if opening.steps and found.obstacle is Obstacle.GPUS:
        found = replace(found, verdict=VerdictKind.FRAGMENTATION)
    return replace(answer, found=found, search=opening, room_by=_room_by(judge, job))


def _variants(judge: JobJudge, job: Job, found: JobVerdict) -> Iterator[Variant]:
    """Of its largest role: fewer pods, a wider level, or the same GPUs in smaller pods."""
    main = max(job.ranks, key=lambda role: role.count * role.gpus)
    close = main.together

    def starts(count: int, gpus: int, level: str | None) -> bool:
        need = counted_need(main.pod.need, main.resource, gpus) if gpus != main.gpus else main.pod.need
        other = replace(main, count=count, gpus=gpus, pod=replace(main.pod, need=need))
        other = replace(other, together=replace(close, level=level))
        ranks = tuple(other if role is main else role for role in job.ranks)
        trials, bar = judge.best(Job(ranks=ranks, seated_on=job.seated_on, volcano_queue=job.volcano_queue))
        return not bar and not any(trial.lacking for trial in trials)

    if job.barrier or job.seated_on:
        return
    most = main.count - found.pods + (found.seats or 0)
    if found.bar and found.bar.wanted:
        most = min(most, main.count * found.bar.available // found.bar.wanted)
    if 0 < (fewer := most - most % close.slice_size) < main.count and starts(fewer, main.gpus, close.level):
        yield Variant(fewer, main.gpus, close.level)
    if found.obstacle is Obstacle.TOPOLOGY and close.level:
        labels = dict.fromkeys(level.label for pool in judge.fleet.pools for level in levels(judge.fleet, pool))
        wider = (level for level in (*labels, None) if level != close.level and starts(main.count, main.gpus, level))
        yield from (Variant(main.count, main.gpus, level) for _, level in zip(range(1), wider, strict=False))
    if found.obstacle in _ROOM and main.pod.need.of(main.resource) and not main.gpus % 2:
        if starts(main.count * 2, main.gpus // 2, close.level):
            yield Variant(main.count * 2, main.gpus // 2, close.level)


def _room_by(judge: JobJudge, job: Job) -> float | None:
    scheduler, fleet = judge.scheduler, judge.fleet
    index, state = scheduler.index, scheduler.state
    timed = sorted((g for g in fleet.gangs if g.held and g.deadline_at and g.job is not job), key=_deadline)
    roles = [role for trial in judge.best(job)[0] for role in trial.seater.roles]
    # Filters cache what they say of the cluster as it stands, so they are asked before anything leaves.
    seaters = [Seater(scheduler, stage, judge.among, job.seated_on, state) for stage in stages(roles)]
    with state.trial():
        for gang in timed[:_MOST_DEADLINES]:
            for pod in (rank.pod for rank in gang.ranks if rank.pod and rank.pod.node in index.numbers):
                if bound := index.pod_on(node := index.numbers[pod.node or ""], pod.key):
                    state.remove(bound, node)
            if all(each.seat().total == sum(role.count for role in each.roles) for each in seaters):
                return gang.deadline_at if _deadline(gang) > fleet.at else None
    return None


def _deadline(gang: Gang) -> float:
    return gang.deadline_at or 0
