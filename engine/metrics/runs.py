"""Reads what it takes to judge one job, or all. The number of queries is the same however many there are."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from poolwatch.backends.background import off_loop, paced
from poolwatch.backends.metrics.meter import Meter
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.fault_signs import sighting
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.runs.advice import with_peaks
from poolwatch.core.runs.jobs import Matcher, RunningJob, jobs_of
from poolwatch.core.runs.judging import Judgement, together
from poolwatch.core.runs.readings import PEAKS, STEP, CardReadings, Grid, Measure
from poolwatch.core.runs.run import CardNow, Run, RunState, unknown
from poolwatch.core.runs.signs import HUNG_AFTER
from poolwatch.core.runs.survey import Judged, Survey
from poolwatch.core.words import LATEST_TIME
from poolwatch.engine.metrics.link import MetricsLink

_RECENT = 3 * 3600
# The peaks of a week, or of as much of it as makes so many days of one card.
_WEEK, _CARD_DAYS = 7 * 86400, 2000
_AT_A_GLANCE = (
    *(Measure.UTILISATION, Measure.PEAK_UTILISATION, Measure.TENSOR),
    *(Measure.MEMORY_ACTIVITY, Measure.POWER_WATTS, Measure.CLOCK_MHZ),
)
# What one survey looks at closely. The idle jobs that are left over have their turn in the next.
_MOST_JOBS, _MOST_CARDS = 40, 2048
_UNUSED = (RunState.IDLE, RunState.UNDERUSED)


async def examine(meter: Meter, fleet: Fleet, jobs: Sequence[RunningJob], at: float, charts: bool = False) -> list[Run]:
    idle_after = 60 * fleet.rules.idle_minutes
    step = STEP * math.ceil(idle_after / (4 * _RECENT))
    grid = Grid(at, step, math.ceil(max(_RECENT, idle_after + HUNG_AFTER) / step))

    def judge(cards: Sequence[CardReadings]) -> list[Run]:
        matcher = Matcher(cards, grid)
        each = (Judgement(job, matcher.cards_of(job), grid, idle_after) for job in paced(jobs))
        return [found.with_charts(found.run()) if charts else found.run() for found in each]

    runs = await off_loop(judge, await meter.read(jobs, [*Measure], grid))
    wanted = [j for j, run in zip(jobs, runs, strict=True) if run.state in _UNUSED or (j.gpus == 1 and run.cards)]
    if not wanted:
        return runs
    age = at - min(job.began or 0 for job in wanted)
    span = max(_RECENT, min(age, _WEEK, _CARD_DAYS * 86400 / sum(job.gpus for job in wanted)))
    long = Grid(at, step := 600 if span <= 2 * 86400 else 1800, math.ceil(span / step))

    def advise(cards: Sequence[CardReadings]) -> list[Run]:
        matcher = Matcher(cards, long)
        pairs = zip(jobs, runs, strict=True)
        return [with_peaks(fleet, j, run, matcher.cards_of(j), long) if j in wanted else run for j, run in pairs]

    return await off_loop(advise, await meter.read(wanted, PEAKS, long))


async def run_of(link: MetricsLink, fleet: Fleet, jobs: Sequence[RunningJob], at: float) -> Run | None:
    """Of one job, or of the replicas of one workload. None where nothing measures cards."""
    if link.saved and (kept := [link.saved.runs[job.title] for job in jobs if job.title in link.saved.runs]):
        return replace(together(kept) if kept[1:] else kept[0], grid=Grid(at, 60, 1), source=link.saved.source)
    try:
        if (meter := await link.meter(fleet)) is None:
            return None
        runs = await examine(meter, fleet, jobs, at, charts=True)
    except PoolwatchError as error:
        return unknown(str(error))
    run = together(runs) if runs[1:] else runs[0]
    signs = {node: sighting(fleet.nodes[node], fleet.at).signs for node in {c.node for c in run.cards} & {*fleet.nodes}}

    def noted(card: CardNow) -> CardNow:
        own = (sign for sign in signs.get(card.node, ()) if sign.gpu in ("", card.gpu) and at == fleet.at)
        return card._replace(notes=(*card.notes, *(sign.text for sign in own)))

    return replace(run, cards=tuple(map(noted, run.cards)), source=meter.name)


async def survey(meter: Meter, fleet: Fleet, earlier: Survey) -> Survey:
    """Half an hour in three steps clears most jobs, and the rest are examined together."""
    grid = Grid(fleet.at, HUNG_AFTER, 3)
    cards = await meter.read(None, _AT_A_GLANCE, grid)
    judged, doubtful, utilisation = await off_loop(_glance, fleet, cards, grid, earlier)
    chosen, room = list[RunningJob](), _MOST_CARDS
    for job in doubtful:
        if len(chosen) < _MOST_JOBS and (job.gpus <= room or not chosen):
            chosen.append(job)
            room -= job.gpus
    runs = await examine(meter, fleet, chosen, fleet.at) if chosen else []
    judged |= {job.title: Judged(job, run) for job, run in zip(chosen, runs, strict=True)}
    of_placement = await off_loop(lambda: {p.key: run for job, run in paced(judged.values()) for p in job.ranks})
    examined = frozenset(job.title for job in chosen) | (earlier.examined - {job.title for job in doubtful})
    found = Survey(source=meter.name, jobs=judged, of_placement=of_placement, utilisation=utilisation)
    return replace(found, examined=examined.intersection(judged))


def _glance(
    fleet: Fleet, cards: Sequence[CardReadings], grid: Grid, earlier: Survey
) -> tuple[dict[str, Judged], list[RunningJob], dict[str, float]]:
    matcher, idle_after = Matcher(cards, grid), 60 * fleet.rules.idle_minutes
    judged: dict[str, Judged] = {}
    troubled, unused, unclear = (list[RunningJob]() for _ in range(3))
    shares: dict[str, list[float]] = {}
    for job in paced(jobs_of(paced(fleet.placements()), fleet.gangs)):
        own = matcher.cards_of(job)
        judgement = Judgement(job, own, grid, idle_after)
        run, before = judgement.run(cards=False), earlier.jobs.get(job.title)
        if judgement.looks_troubled():
            run = unknown("too many jobs look troubled for all to be examined at once")
            troubled.append(job)
        elif before and job.title in earlier.examined and _still(before, job, run):
            run = before.run
        elif run.state in _UNUSED or judgement.has_unused_cards():
            # Until its past is read, a server is not taken for abandoned.
            run = replace(run, pauses_until=LATEST_TIME) if job.is_service and run.at_least else run
            unused.append(job)
        elif judgement.may_be_troubled():
            unclear.append(job)
        judged[job.title] = Judged(job, run)
        for rank, card in own:
            if (share := card.at(Measure.UTILISATION, grid.size - 1)) is not None and rank.unit != "share":
                for key in (rank.key, card.gpu):
                    shares.setdefault(key, []).append(share)
    doubtful = [job for group in (troubled, unused, unclear) for job in sorted(group, key=lambda job: -job.gpus)]
    return judged, doubtful, {key: fmean(values) for key, values in shares.items()}


def _still(before: Judged, job: RunningJob, run: Run) -> bool:
    same = before.job.began == job.began and (before.run.state, before.run.affected) == (run.state, run.affected)
    return same and run.state in _UNUSED
