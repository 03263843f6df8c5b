"""The JSON of `explain`."""

from poolwatch.console.exports.document import (
    Json,
    keys_of,
    marks,
    pending_json,
    preemption_json,
    quota_json,
    start_json,
)
from poolwatch.console.exports.estimate_document import estimate_json
from poolwatch.console.wording.jobs import plan_command
from poolwatch.core.diagnosis.explain import Explanation
from poolwatch.core.diagnosis.inquiry import Inquiry
from poolwatch.core.diagnosis.job_answers import Answer, PoolAnswer
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.jobs import JobVerdict
from poolwatch.core.model.verdicts import Obstacle
from poolwatch.core.runs.judging import CHARTED
from poolwatch.core.runs.readings import Measure
from poolwatch.core.runs.run import CardNow, Run
from poolwatch.core.runs.summary import run_summary
from poolwatch.core.wording.jobs import job_summary
from poolwatch.core.wording.verdicts import refusals_text, summary
from poolwatch.core.words import timestamp
from poolwatch.engine.requests.explain import Explained

_FIGURES = (*CHARTED, Measure.MEMORY_ACTIVITY, Measure.TEMPERATURE)


def verdict_json(found: JobVerdict) -> Json:
    return {
        "fits": found.fits,
        "verdict": found.verdict.value,
        "obstacle": found.obstacle and found.obstacle.value,
        "pods": found.pods,
        "seats": found.seats,
        "summary": job_summary(found),
    }


def _pod(explanation: Explanation) -> Json:
    return pending_json(explanation.waiting, explanation.verdict) | {
        "pool": explanation.verdict.pool,
        "nearest": [
            {"node": found.state.name, "shortfall": refusals_text(found.refusals, found.offer.supply.unit)}
            for found in explanation.nearest
        ],
        "scheduler": explanation.waiting.pod.unschedulable,
    }


def explained_json(found: Explained) -> Json:
    idle: list[Json] = [
        keys_of(rank, "namespace pod workload count")
        | {"idle_since": each.idle_since and timestamp(each.idle_since)}
        | {"owner": each.owner, "command": each.command.text}
        for each in found.idle_holders
        for rank in each.job.ranks
    ]
    return (
        _explained(found)
        | start_json(found.start)
        | {"run": found.run and run_json(found.run, found.fleet.at), "idle_holders": idle}
        | {
            "fitness": found.fitness
            and {"fit": found.fitness.fit, "reasons": [*found.fitness.reasons], "doubts": [*found.doubts]}
        }
    )


def run_json(run: Run, at: float) -> Json:
    def card(each: CardNow) -> Json:
        figures = {m.value: round(each.figures[m], 3) if m in each.figures else None for m in _FIGURES}
        return (
            keys_of(each, "pod node gpu")
            | {"index": each.number}
            | figures
            | {"idle": each.idle, "notes": [*each.notes]}
        )

    return {
        "state": run.state.value,
        "since": run.since and timestamp(run.since),
        "since_is_a_bound": run.at_least,
        "summary": f"it {run_summary(run, run.grid.end if run.grid else at)}",
        "suspects": [keys_of(each, "pod node gpu evidence") for each in run.suspects],
        "gpus": [*map(card, run.cards)],
        "advice": run.advice,
        "source": run.source or None,
    }


def _explained(found: Explained) -> Json:
    fleet, answer, guess, inquiry, *_ = found
    if answer is None and guess is None:
        return _of_subject(inquiry) | _inquiry(inquiry) | marks(fleet)
    unknown = {"fits": None, "verdict": "unknown", "obstacle": Obstacle.NOT_EVALUATED.value, "seats": None}
    exact: Json = _answer(fleet, answer) if answer else unknown | {"pods": guess and guess.pods} | marks(fleet)
    told = _inquiry(inquiry)
    told["commands"] += filter(None, [answer and plan_command(fleet, answer)])
    if found.has_failing_pod:
        exact["summary"] = f"{inquiry.summary}; {exact['summary']}"
    return exact | told | ({"approximate": estimate_json(guess)} if guess else {})


def _of_subject(inquiry: Inquiry) -> Json:
    assert inquiry.subject is not None
    link = inquiry.subject.link
    pod = link.name if link.kind == "Pod" else None
    none = dict.fromkeys(("fits", "verdict", "obstacle"))
    return none | {"namespace": link.namespace or None, "pod": pod, "summary": inquiry.summary}


def _inquiry(inquiry: Inquiry) -> Json:
    return {
        "subject": inquiry.subject and inquiry.subject.title,
        "phase": inquiry.standing.phase and inquiry.standing.phase.value,
        "evidence": [
            {"object": str(e.object), "reason": e.reason, "message": e.message, "at": e.at and timestamp(e.at)}
            for e in inquiry.evidence
        ],
        "events": [
            {"source": e.source or None, "reason": e.reason, "message": e.message} for e in inquiry.from_autoscalers
        ],
        "holders": [keys_of(holder, "namespace kind name count why stuck") for holder in inquiry.holders],
        "unchecked": [*inquiry.unchecked],
        "advice": inquiry.advice,
        "commands": [command.text for command in inquiry.commands],
    }


def _answer(fleet: Fleet, answer: Answer) -> Json:
    if answer.pod is None:
        return _job(fleet, answer) | marks(fleet)
    if not answer.by_pool:
        return {"fits": answer.found.fits} | _pod(answer.pod) | marks(fleet)
    size = {
        "namespace": answer.pod.waiting.pod.namespace or None,
        "pod": None,
        "resource": answer.pod.waiting.resource,
        "tolerates": answer.pod.tolerated,
        "quotas_exceeded": next(_in_pool(each) for each in answer.by_pool if each.name == answer.pool)[
            "quotas_exceeded"
        ],
    }
    return _job(fleet, answer) | _pod(answer.pod) | _of_one_pod(answer.found) | size | marks(fleet)


def _of_one_pod(found: JobVerdict) -> Json:
    """A pod that fits is told with its node."""
    return verdict_json(found) | ({"summary": summary(found.alone)} if found.fits and found.alone else {})


def _in_pool(tried: PoolAnswer) -> Json:
    more = {"moves": tried.room.alone and tried.room.alone.moves, "quotas_exceeded": [*map(quota_json, tried.exceeded)]}
    return {"name": tried.name} | _of_one_pod(tried.found) | more


def _job(fleet: Fleet, answer: Answer) -> Json:
    found, place = answer.found, answer.found.place or (None, None, None)
    return verdict_json(found) | {
        "job": answer.title,
        "namespace": answer.job.pod_sets[0].pod.namespace or None,
        "pod": None,
        "count": answer.job.gpus,
        "pool": answer.pool,
        "nodes": [{"node": name, "pods": count} for name, count in found.nodes],
        "level": found.level,
        "domain": found.domain,
        "moves": len(answer.opening.steps) if answer.opening else None,
        "queue": found.queue and {"name": found.queue, "place": place[1], "waiting": place[2], "flavor": found.flavor},
        "starts_with": found.reduced if found.fits else None,
        "preemption": found.preemption and preemption_json(found.preemption) | {"enough": found.preemption.enough},
        "scheduler": found.said or None,
        "room_by": answer.room_by and timestamp(answer.room_by),
        "would_fit": [keys_of(variant, "pods gpus level") for variant in answer.variants],
        "pools": [*map(_in_pool, answer.by_pool)],
    }
