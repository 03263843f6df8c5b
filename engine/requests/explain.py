"""Why something waits, or whether it would start."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.core.accounting.query import Query
from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.diagnosis.estimate import Estimate, estimate
from poolwatch.core.diagnosis.idle_holders import IdleHolder, idle_holders
from poolwatch.core.diagnosis.inquiry import Inquiry, inquire, waiting_part
from poolwatch.core.diagnosis.job_answers import Answer, explain_manifest, explain_subject
from poolwatch.core.diagnosis.problems import review_profiles
from poolwatch.core.diagnosis.sized import JobSize, explain_size
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.evidence.dossier import Dossier
from poolwatch.core.evidence.family import Family
from poolwatch.core.evidence.subjects import NoSuchSubject, Subject, find
from poolwatch.core.health import pod_health
from poolwatch.core.health.failed_runs import has_failed
from poolwatch.core.health.fitness import Fitness
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.kube.described import spells
from poolwatch.core.runs.jobs import jobs_in
from poolwatch.core.runs.run import Run, RunState
from poolwatch.core.runs.survey import Survey
from poolwatch.core.simulation.waiting import Score, Start
from poolwatch.core.wording.kubectl import quoted
from poolwatch.core.words import timestamp
from poolwatch.engine.forecasting import NEW
from poolwatch.engine.metrics.runs import run_of
from poolwatch.engine.moment import Moment, with_offenders
from poolwatch.engine.reading import at_hand, completed
from poolwatch.engine.session import Request, Session
from poolwatch.engine.submitting import ManifestFile, submitted


class Explained(NamedTuple):
    """`answer` is for what needs seats. Where the pods that would decide it are hidden, `estimate` is a recorder's."""

    fleet: Fleet
    answer: Answer | None
    estimate: Estimate | None = None
    inquiry: Inquiry = Inquiry()
    # Of what holds GPUs or did, and of what waits for some.
    run: Run | None = None
    idle_holders: tuple[IdleHolder, ...] = ()
    start: Start | None = None
    score: Score = Score()
    # Of a GPU node.
    fitness: Fitness | None = None
    doubts: Sequence[str] = ()

    @property
    def fits(self) -> bool | None:
        return self.answer.found.fits if self.answer else None

    @property
    def has_failing_pod(self) -> bool:
        focus = self.inquiry.standing.focus
        return bool(focus and focus.node and (trouble := pod_health.trouble(focus)) and trouble.reason.failing)

    @property
    def is_good(self) -> bool:
        """Whether it would start, or is working."""
        if self.answer:
            return bool(self.fits and not self.has_failing_pod)
        if self.fitness and self.fitness.fit is False:
            return False
        return self.inquiry.standing.well and (self.run is None or self.run.state is RunState.WORKING)


@dataclass(frozen=True)
class Explain(Request[Explained]):
    """`about` is a name, a manifest or a size. A `quick` answer reads nothing more from the cluster."""

    about: str | ManifestFile | JobSize
    namespace: str | None = None
    quick: bool = False

    async def run(self, session: Session) -> Explained:
        found = await self._explained(session)
        fleet, answer, subject = found.fleet, found.answer, found.inquiry.subject
        if answer and answer.found.fits is False and not fleet.origin.replay:
            survey, forecasts = await asyncio.gather(
                session.survey(), session.forecasts(None if subject else answer.job)
            )
            idle = await session.analyse(lambda analyst: idle_holders(analyst.judge(fleet), answer, survey))
            start = forecasts.of(answer.title if subject else NEW, answer.found.obstacle)
            return found._replace(idle_holders=idle, start=start, score=forecasts.score)
        if subject and subject.link.kind == "Node" and (state := fleet.nodes.get(subject.link.name)):
            survey, faults = (
                (Survey(), None) if self.quick else await asyncio.gather(session.survey(), session.faults())
            )

            def examine(_: Analyst) -> Explained:
                findings = review_profiles(fleet) if state.report and state.report.profile else ()
                known = Moment(fleet, findings=findings, survey=survey, tested=session.tested_by(fleet))
                doubts = with_offenders(known, faults, session.options.settings.history).doubts(state.name)
                return found._replace(fitness=known.fitness(state), doubts=doubts)

            return await session.analyse(examine)
        if subject and not answer and not self.quick:
            jobs, at = jobs_in(fleet, subject.pods, subject.gangs)
            key = ("run", subject.link, fleet.origin.replay and at)
            run = await session.extra(key, lambda: run_of(session.metrics, fleet, jobs, at)) if jobs else None
            return found._replace(run=run)
        return found

    async def _explained(self, session: Session) -> Explained:
        fleet, about = await session.fleet(), self.about
        if isinstance(about, str):
            return await self._of_name(session, fleet, about)

        if isinstance(about, JobSize):
            found = await session.analyse(lambda analyst: _of_size(fleet, analyst, about))
            unchecked: tuple[str, ...] = ()
        else:
            manifest = await submitted(session, fleet, about, self.namespace)
            found = Explained(fleet, await session.analyse(lambda analyst: explain_manifest(fleet, analyst, manifest)))
            unchecked = manifest.unchecked
        if found.answer:
            found = await session.analyse(lambda _: _inquired(found, None, Dossier(whole=True)))
        return found._replace(inquiry=replace(found.inquiry, unchecked=(*unchecked, *found.inquiry.unchecked)))

    async def _of_name(self, session: Session, fleet: Fleet, name: str) -> Explained:
        try:
            _, subject = await completed(session, fleet, lambda family: find(family, self.namespace, name))
        except NoSuchSubject as error:
            raise PoolwatchError(await _gone(session, fleet, self.namespace, name) or str(error)) from None

        def judge(analyst: Analyst) -> Explained:
            if (part := waiting_part(fleet, subject)) is None:
                return Explained(fleet, None)
            judged = analyst.at_hand(fleet, part) if self.quick else fleet
            return Explained(judged, explain_subject(judged, analyst, part))

        found = await session.analyse(judge)

        async def read() -> Dossier:
            return (await completed(session, fleet, lambda family: inquire(family, subject, found.answer)))[0].dossier

        dossier = at_hand(session, fleet)
        if not dossier.whole and not self.quick:
            dossier = await session.extra(subject.link, read) or dossier
        return await session.analyse(lambda _: _inquired(found, subject, dossier))


async def _gone(session: Session, fleet: Fleet, namespace: str | None, text: str) -> str | None:
    """What the history has of a pod or a workload that the cluster has no more."""
    *prefix, name = text.strip().split("/")
    query = Query(workload=name, namespace=prefix[0] if prefix[1:] else namespace, until=fleet.at, newest=1)
    found = await session.from_history(lambda history, cluster: history.placements(replace(query, cluster=cluster)))
    if not found or (last := found[-1]).released_at is None:
        return None
    kind = last.workload.partition("/")[0]
    if prefix and prefix[-1] != last.namespace and not spells(prefix[-1], "Pod" if last.pod == name else kind):
        return None
    asking = ("faults", f"--post-mortem={name}") if has_failed(last) else ("history", f"--workload={name}")
    command = quoted("poolwatch", *asking, *fleet.origin.source_flags, "-n", last.namespace)
    ending = f" ({last.end_reason})" if last.end_reason else ""
    return f"{last.namespace}/{name} is gone: it held GPUs until {timestamp(last.released_at)}{ending}. See `{command}`"


def _inquired(found: Explained, subject: Subject | None, dossier: Dossier) -> Explained:
    answer, inquiry = inquire(Family(found.fleet, dossier), subject, found.answer)
    return found._replace(answer=answer, inquiry=inquiry)


def _of_size(fleet: Fleet, analyst: Analyst, size: JobSize) -> Explained:
    guess = estimate(fleet, size.gpus, size.pods, size.pool, size.namespace)
    answer = explain_size(fleet, analyst, size) if fleet.pools or guess is None else None
    return Explained(fleet, answer, None if answer and answer.found.fits is not None else guess)


def read_manifest(path: str) -> ManifestFile:
    from poolwatch.backends.files import manifest

    return ManifestFile("standard input" if path == "-" else path, tuple(manifest.read_manifest(path)))
