"""Requests about one moment of a cluster."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.diagnosis.elsewhere import verdict_in, whole_job
from poolwatch.core.diagnosis.job_plans import plan_domain, plan_for
from poolwatch.core.diagnosis.subjects import find_subject
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.inventory.cards import Card
from poolwatch.core.model.fleet import Fleet, NodeState, Pool
from poolwatch.core.model.jobs import Job, JobVerdict
from poolwatch.core.model.kube.constraints import Selector
from poolwatch.core.planning.drain import nodes_selected, plan_drain
from poolwatch.core.planning.keeping import keeping
from poolwatch.core.planning.named_nodes import nodes_meant
from poolwatch.core.planning.plans import Plan, plan_slots
from poolwatch.core.planning.split import Split, split
from poolwatch.engine.moment import Moment, analysed_moment, with_leads, with_offenders, with_survey, with_tests
from poolwatch.engine.reading import read_leads
from poolwatch.engine.session import Request, Session


@dataclass(frozen=True)
class JudgeFleet(Request[Moment]):
    """With every score, verdict and problem up to date."""

    async def run(self, session: Session) -> Moment:
        fleet, options = await session.fleet(), session.options
        moment = await session.analyse(lambda analyst: analysed_moment(fleet, options.namespace, analyst))
        moment = with_survey(with_leads(moment, await read_leads(session, moment)), await session.survey())
        moment = replace(with_tests(moment, session.tested_by(fleet)), forecasts=await session.forecasts())
        return with_offenders(moment, await session.faults(), options.settings.history)


@dataclass(frozen=True)
class Seat:
    subject: str
    namespace: str | None = None


@dataclass(frozen=True)
class OpenSlots:
    """`count` is None for as many as can be. Within a domain, it is one."""

    pool: str
    gpus: int
    count: int | None = 1
    within: str | None = None


@dataclass(frozen=True)
class Drain:
    """`nodes` is a selector, or what `nodes_meant` reads."""

    nodes: str | Selector


@dataclass(frozen=True)
class MakePlan(Request[tuple[Plan, Fleet]]):
    """The answer comes with the fleet that it was made for."""

    goal: Seat | OpenSlots | Drain
    keep: tuple[str, ...] = ()

    async def run(self, session: Session) -> tuple[Plan, Fleet]:
        fleet = await session.fleet()
        return await session.analyse(lambda analyst: (self._plan(keeping(fleet, self.keep), analyst), fleet))

    def _plan(self, fleet: Fleet, analyst: Analyst) -> Plan:
        goal = self.goal
        if isinstance(goal, Seat):
            return plan_for(fleet, analyst, find_subject(fleet, goal.namespace, goal.subject))
        if isinstance(goal, Drain):
            nodes = nodes_meant(fleet, goal.nodes) if isinstance(goal.nodes, str) else nodes_selected(fleet, goal.nodes)
            return plan_drain(fleet, analyst.scheduler(fleet), nodes)
        if goal.within:
            return plan_domain(fleet, analyst, goal.pool, goal.gpus, goal.within)
        return plan_slots(fleet, analyst.planner(fleet, goal.pool), goal.gpus, goal.count)


@dataclass(frozen=True)
class SplitPool(Request[tuple[Pool, list[Split]]]):
    """For the usual job sizes, and this one."""

    pool: str
    size: int

    async def run(self, session: Session) -> tuple[Pool, list[Split]]:
        fleet = await session.fleet()

        def work(analyst: Analyst) -> tuple[Pool, list[Split]]:
            planner = analyst.planner(fleet, self.pool)
            if planner.pool.free is None:
                raise PoolwatchError(f"The free GPUs of {self.pool} are unknown, because not every holder can be read.")
            return planner.pool, [split(planner, each) for each in sorted({*fleet.rules.sizes, self.size})]

        return await session.analyse(work)


@dataclass(frozen=True)
class WholeJob(Request[Job | None]):
    """What a waiting pod or job would ask of another cluster."""

    subject: str
    namespace: str | None = None

    async def run(self, session: Session) -> Job | None:
        fleet = await session.fleet()
        return await session.analyse(lambda _: whole_job(fleet, find_subject(fleet, self.namespace, self.subject)))


@dataclass(frozen=True)
class JudgeJob(Request[JobVerdict]):
    """A job from another cluster."""

    job: Job

    async def run(self, session: Session) -> JobVerdict:
        fleet = await session.fleet()
        return await session.analyse(lambda analyst: verdict_in(fleet, analyst, self.job))


class GpusFound(NamedTuple):
    """`unnamed` counts the cluster's cards that have no known UUID."""

    cards: list[tuple[NodeState, Card]]
    unnamed: int


@dataclass(frozen=True)
class FindGpu(Request[GpusFound]):
    """By any part of its UUID."""

    uuid: str

    async def run(self, session: Session) -> GpusFound:
        fleet = await session.fleet()
        every = await session.analyse(lambda _: Moment(fleet).cards())
        found = [(fleet.nodes[node], card) for _, node, card in every if self.uuid.lower() in (card.uuid or "").lower()]
        # Shares of one card have one UUID, and its idle shares say nothing of who holds it.
        held = {card.uuid for _, card in found if card.holders}
        shown = {(card.uuid, card.holders and card.holders[0].key): (state, card) for state, card in found}
        cards = [(state, card) for state, card in shown.values() if card.holders or card.uuid not in held]
        return GpusFound(cards, sum(not card.uuid for _, _, card in every))
