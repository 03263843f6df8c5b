"""Why a pod waits, whether a job would fit, and the moves that open a seat."""

from msgspec.structs import replace

from poolwatch.console.columns.cells import priority_text
from poolwatch.console.wording import inquiries, runs
from poolwatch.console.wording.diagnostics import FIT_TONES
from poolwatch.console.wording.estimates import estimated
from poolwatch.console.wording.jobs import about_job, job_gist
from poolwatch.console.wording.parts import Lines, by_pool, commands, fact, facts, why
from poolwatch.console.wording.starts import start_lines
from poolwatch.core.diagnosis.explain import Explanation
from poolwatch.core.diagnosis.job_answers import Answer
from poolwatch.core.evidence.standing import Phase
from poolwatch.core.model.fleet import Fleet, Quota, Waiting
from poolwatch.core.model.kube.quantity import describe
from poolwatch.core.model.verdicts import Verdict
from poolwatch.core.runs.run import RunState
from poolwatch.core.runs.summary import run_summary
from poolwatch.core.wording.verdicts import in_the_way, preemption_text, refusals_text, summary
from poolwatch.core.words import age, counted, number, some
from poolwatch.engine.requests.explain import Explained
from poolwatch.widgets.text import Cell, Line, toned


def _in_words(verdict: Verdict) -> Line:
    return why(in_the_way(verdict), summary(verdict))


def _verdict(explanation: Explanation) -> Cell:
    return fact("Why", _in_words(explanation.verdict))


def _preemption(explanation: Explanation) -> Lines:
    if preemption := explanation.verdict.preemption:
        yield fact("Preemption", toned(f"it {preemption_text(preemption)}", "warn"))


def _nearest(explanation: Explanation) -> Lines:
    refusals = ((each.state.name, refusals_text(each.refusals, each.offer.supply.unit)) for each in explanation.nearest)
    yield from facts("Nearest", map(": ".join, refusals))


def _remedy(explanation: Explanation) -> Lines:
    if explanation.advice:
        yield fact("Remedy", explanation.advice)
    yield from commands(explanation.commands)


def gist(explanation: Explanation) -> Lines:
    yield _verdict(explanation)
    yield from _preemption(explanation)
    yield from _remedy(explanation)
    yield from _nearest(explanation)


def _asks(waiting: Waiting) -> Cell:
    more = [describe(name, count) for name, count in waiting.need.requests if count and name in ("cpu", "memory")]
    return fact("Asks for", ", ".join([f"{waiting.count} {waiting.resource}", *more]))


def _quota(quota: Quota) -> str:
    if "/" not in quota.resource and quota.resource.endswith(("cpu", "memory")):
        return f"{quota.name} has {describe(quota.resource, max(0, quota.hard - (quota.used or 0)))} left"
    remedy = f"; {quota.resource}={quota.unblocked_at} admits it" if quota.unblocked_at else ""
    return f"{quota.name} has {number(quota.used)} of {quota.hard:,} used{remedy}"


def why_it_waits(explanation: Explanation, at: float) -> Lines:
    waiting = explanation.waiting
    pod = waiting.pod
    yield [(f"{pod.namespace}/{pod.name}", "bold"), f" has waited {age(pod.created_at, at)}"]
    yield fact("Workload", waiting.workload)
    yield _asks(waiting)
    yield fact("Priority", priority_text(waiting.need))
    yield _verdict(explanation)
    yield from _preemption(explanation)
    yield from _nearest(explanation)
    if pod.nominated and not explanation.verdict.preemption:
        yield fact("Nominated", f"to {pod.nominated}, where the scheduler is making room by preemption")
    yield from _remedy(explanation)


def whether_it_fits(fleet: Fleet, answer: Answer, pod: Explanation) -> Lines:
    """Of one pod that is described by its size."""
    title, pool, namespace = answer.title, answer.pool, pod.waiting.pod.namespace
    if answer.found.barrier:
        headline = ("No", "bad bold"), f"{title} would go over a quota in {namespace}"
    elif answer.found.fits:
        proviso = f" if it tolerates {some(pod.tolerated)}" if pod.tolerated else ""
        headline = ("Yes", "good bold"), f"{title} would start now in {pool}{proviso}"
    elif pod.verdict.moves:
        headline = ("Not now", "warn bold"), f"{title} needs {counted(pod.verdict.moves, 'move')} in {pool}"
    elif answer.found.fits is None:
        headline = ("Unknown", "bold"), summary(pod.verdict)
    else:
        headline = ("No", "bad bold"), f"{title} would wait"
    barred = [each.name for each in answer.by_pool if each.exceeded]
    elsewhere = f", but would go over a quota in {some(barred)}" if barred and not answer.found.barrier else ""
    yield [headline[0], f": {headline[1]}{elsewhere}"]
    yield _asks(pod.waiting)
    yield from facts("Quota", dict.fromkeys(_quota(quota) for each in answer.by_pool for quota in each.exceeded))
    if namespace and all(quota.namespace != namespace for quota in fleet.quotas):
        yield fact("Quota", toned(f"no GPU quota is known in a namespace named {namespace}", "warn"))
    yield from gist(pod)
    rooms = ((each.name, each.room.alone) for each in answer.by_pool if each.room.alone)
    over = [("over quota; otherwise ", "bad")]
    yield from by_pool([(name, [*(over if name in barred else ()), *_in_words(room)]) for name, room in rooms])


def _body(found: Explained) -> Lines:
    fleet, answer, inquiry = found.fleet, found.answer, found.inquiry
    if answer is None:
        yield from inquiries.about_subject(fleet, inquiry)
    elif answer.pod is None:
        yield from about_job(fleet, answer, [each.message for each in inquiry.evidence])
    else:
        pod = replace(answer.pod, advice=inquiry.remedy, commands=inquiry.commands)
        yield from whether_it_fits(fleet, answer, pod) if answer.by_pool else why_it_waits(pod, fleet.at)


def in_full(found: Explained) -> Lines:
    fleet, answer, guess, inquiry, *_ = found
    if guess:
        yield from estimated(guess)
        return
    headline, *body = _body(found)
    sections = body.index("") if "" in body else len(body)
    run = found.run if found.run and found.run.state is not RunState.UNKNOWN else None
    if run and inquiry.subject and (inquiry.standing.well or inquiry.standing.phase is Phase.ENDED):
        ended = inquiry.standing.phase is Phase.ENDED
        verdict = runs.headline(inquiry.subject.title, run, ended)
        yield from (headline, fact("Before", verdict)) if ended else (verdict,)
    else:
        yield headline
        yield from facts("Working?", [f"it {run_summary(found.run, fleet.at)}"] if found.run else ())
    if found.fitness:
        yield fact("Fitness", toned(found.fitness.words, FIT_TONES[found.fitness.fit]))
        yield from facts("Doubts", (toned(f"it {each}", "warn") for each in found.doubts))
    yield from runs.findings(run) if run else ()
    yield from inquiries.leads(inquiry, fleet.at)
    readings = [*runs.readings(found.run)] if found.run else []
    if run and run.state in (RunState.HUNG, RunState.SLOWED):
        yield from (*readings, "")
        readings = []
    if answer and inquiry.subject and (answer.title != inquiry.subject.title or found.has_failing_pod):
        yield fact("Pods", f"{inquiry.subject.title}: {inquiry.standing.text}")
    start, timed = [*start_lines(found.start, found.score, fleet.at)], bool(found.start and found.start.likely)
    yield from (*start, *body[:sections]) if timed else (*body[:sections], *start)
    yield from () if answer and answer.pod else inquiries.remedy(inquiry)
    yield from runs.releases(found.idle_holders, fleet.at)
    yield from inquiries.background(inquiry, fleet.at)
    yield from readings
    yield from body[sections:]


def in_brief(found: Explained) -> Lines:
    fleet, answer, inquiry = found.fleet, found.answer, found.inquiry
    yield from start_lines(found.start, found.score, fleet.at) if found.start and found.start.likely else ()
    if answer and answer.pod:
        yield from gist(replace(answer.pod, advice=inquiry.advice, commands=inquiry.commands))
    elif answer:
        yield from (*job_gist(fleet, answer), *inquiries.remedy(inquiry))
