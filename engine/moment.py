"""A Fleet with all that is worked out from it: what a screen or an export shows."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from poolwatch.core.diagnosis.analysis import Analysis
from poolwatch.core.diagnosis.analyst import Analyst
from poolwatch.core.diagnosis.explain import Explanation, explain
from poolwatch.core.diagnosis.leads import Leads, led, trouble_of
from poolwatch.core.diagnosis.problem import Likeness, Problem, of_node
from poolwatch.core.diagnosis.problems import problems, review_profiles
from poolwatch.core.diagnosis.queued import WaitingJob, queued_jobs
from poolwatch.core.diagnosis.run_problems import with_runs
from poolwatch.core.health.findings import Finding
from poolwatch.core.health.fitness import Fitness, Tested
from poolwatch.core.health.outages import FaultSpan, Outage, own_outages
from poolwatch.core.inventory.cards import Card, cards
from poolwatch.core.model.fleet import Fleet, Gang, NodeState, Placement, Quota, Waiting
from poolwatch.core.model.outcomes import GangState
from poolwatch.core.queues.base import QueueUse
from poolwatch.core.queues.systems import Queues
from poolwatch.core.runs.survey import Survey
from poolwatch.core.simulation.forecast import Forecasts
from poolwatch.core.simulation.waiting import Start
from poolwatch.core.words import age, counted, near_names
from poolwatch.engine.settings import HistorySettings

REPEATS = "repeats"
_GRAVEST_FIRST = list(GangState)


class Moment(Struct, frozen=True, dict=True):
    """`namespace` filters the lists, and never the totals. Until it is `judged`, it has no verdicts or problems."""

    fleet: Fleet
    namespace: str | None = None
    analysis: Analysis = Analysis()
    problems: Sequence[Problem] = ()
    findings: Sequence[Finding] = ()
    judged: bool = False
    # By node, the outages that count against it. None if there is no history to ask.
    outages: Mapping[str, Sequence[Outage]] | None = None

    survey: Survey = Survey()
    forecasts: Forecasts = Forecasts()
    tested: Tested = field(default_factory=Tested)

    @property
    def warnings(self) -> list[str]:
        unjudged = [f"Whether jobs are working is unknown: {self.survey.problem}"] * bool(self.survey.problem)
        return [*self.fleet.warnings, *unjudged]

    @cached_property
    def near_namespaces(self) -> str:
        """What may have been meant, if no GPU pod is in the namespace."""
        fleet, known = self.fleet, set[str]()
        waiting = [*(gang.namespace for gang in fleet.gangs), *(each.pod.namespace for each in fleet.pending)]
        for namespace in chain(waiting, (each.namespace for each in fleet.placements())):
            if self.namespace == namespace:
                return ""
            known.add(namespace)
        return near_names(self.namespace, known) if self.namespace and known else ""

    @cached_property
    def _repeats(self) -> Mapping[str, str]:
        return {p.subject: p.text.removeprefix(f"{p.subject} ") for p in self.problems if p.topic == REPEATS}

    def doubts(self, node: str) -> list[str]:
        """What its past and its jobs say against it. None of that makes it unfit."""
        suspected = (
            f"has a suspect of the {run.state.value} job {job.title.rpartition('/')[2]}"
            for job, run in self.survey.by_suspect.get(node, ())
        )
        return [*filter(None, [self._repeats.get(node)]), *suspected]

    def start_of(self, key: str) -> Start | None:
        """Of a gang by its title, or of a pod by its `NAMESPACE/NAME`."""
        namespace, _, name = key.partition("/")
        found = self.analysis.jobs.get(key) or self.analysis.verdicts.get((namespace, name))
        return self.forecasts.of(key, found.obstacle if found else None)

    def fitness(self, state: NodeState) -> Fitness:
        return self.tested.fitness(state, self.fleet.at, self.findings)

    def detail(self) -> Any:
        """What `--from` needs to open it again."""
        from poolwatch.backends.storage.findings import Findings, kept_runs
        from poolwatch.backends.storage.snapshot import detail

        survey, leads = self.survey, {trouble_of(each): each.lead for each in self.problems if each.lead}
        found = Findings(
            source=survey.source,
            runs=kept_runs(survey),
            utilisation=dict(survey.utilisation),
            starts=dict(self.forecasts.starts),
            diagnostics=self.tested.runs,
        )
        return detail(self.fleet, leads, found)

    def explanations(self, pods: Iterable[Waiting]) -> list[Explanation]:
        analyst = Analyst()
        return [explain(self.fleet, analyst, waiting) for waiting in pods]

    def placements(self) -> list[Placement]:
        found: list[Placement] = []
        for state in self.fleet.nodes.values():
            found += state.placements
        return [p for p in found if p.namespace == self.namespace] if self.namespace else found

    def pending(self) -> list[Waiting]:
        return [waiting for waiting in self.fleet.pending if self.namespace in (None, waiting.pod.namespace)]

    def queued(self) -> list[WaitingJob]:
        return queued_jobs(self.gangs(), self.analysis) if self.judged else []

    def gangs(self) -> list[Gang]:
        listed = (gang for gang in self.fleet.gangs if self.namespace in (None, gang.namespace))
        return sorted(listed, key=gravity)

    def quotas(self) -> list[Quota]:
        return [
            quota for quota in self.fleet.quotas if not quota.namespace or self.namespace in (None, quota.namespace)
        ]

    def queues(self) -> list[QueueUse]:
        return [
            use for use in Queues(self.fleet).uses() if not use.namespace or self.namespace in (None, use.namespace)
        ]

    def cards(self) -> list[tuple[str, str, Card]]:
        """Each with its pool and node."""
        return [
            (pool.name, state.name, card)
            for pool in self.fleet.pools
            for state in pool.nodes
            for card in cards(state, state.offer(pool.name), pool.free is not None)
            if not self.namespace or any(holder.namespace == self.namespace for holder in card.holders)
        ]


def gravity(gang: Gang) -> tuple[int, int]:
    return _GRAVEST_FIRST.index(gang.state), -gang.held


def analysed_moment(
    fleet: Fleet,
    namespace: str | None = None,
    analyst: Analyst | None = None,
    earlier: Analysis | None = None,
) -> Moment:
    analyst = analyst or Analyst()
    analysis, findings = analyst.analyse(fleet, earlier), review_profiles(fleet)
    every = problems(fleet, analysis, findings, analyst.interrupt)
    found = [p for p in every if not p.namespace or namespace in (None, p.namespace)]
    return Moment(fleet, namespace, analysis, found, findings, judged=True)


def with_offenders(moment: Moment, faults: Sequence[FaultSpan] | None, rule: HistorySettings) -> Moment:
    """Adds the nodes that keep failing to the problems."""
    if faults is None:
        return moment
    fleet, found = moment.fleet, [*moment.problems]
    outages = {
        node: own for node, own in own_outages(faults, fleet.at, rule.repeat_days).items() if node in fleet.nodes
    }
    for node, own in outages.items():
        if len(own) >= rule.repeat_outages:
            often = f"{counted(len(own), 'outage')} in {rule.repeat_days:g} days"
            text = f"{node} keeps failing: {often}, the last {age(own[-1].start, fleet.at)} ago"
            gpus = sum(offer.total for offer in fleet.nodes[node].offers)
            found.append(
                Problem(gpus, text, "node", node, REPEATS, likeness=Likeness("node", "failing again and again", node))
            )
    return replace(moment, problems=sorted(found, key=lambda problem: -problem.gpus), outages=outages)


def with_leads(moment: Moment, leads: Leads) -> Moment:
    return replace(moment, problems=[led(problem, leads) for problem in moment.problems]) if leads else moment


def with_survey(moment: Moment, survey: Survey) -> Moment:
    found = with_runs(moment.problems, moment.fleet, survey, moment.namespace) if survey.jobs else moment.problems
    return replace(moment, problems=found, survey=survey)


def with_tests(moment: Moment, tested: Tested) -> Moment:
    """Adds the nodes that a diagnostic has found wanting to the problems."""
    found, fleet = [*moment.problems], moment.fleet
    for name, failures in tested.failures.items():
        if state := fleet.nodes.get(name):
            gpus, text = sum(offer.total for offer in state.offers), f"{name}: {failures[0]}"
            found.append(of_node(name, gpus, "found wanting by a diagnostic", "diagnostic", text, "profile"))
    return replace(moment, problems=sorted(found, key=lambda problem: -problem.gpus), tested=tested)
