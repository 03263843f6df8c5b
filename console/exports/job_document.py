"""The JSON of `explain` for a whole job."""

from poolwatch.console.exports.document import Json
from poolwatch.console.wording.jobs import plan_command
from poolwatch.core.diagnosis.job_answers import JobAnswer
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.jobs import JobVerdict
from poolwatch.core.wording.jobs import job_summary
from poolwatch.core.words import timestamp


def verdict_json(found: JobVerdict) -> Json:
    return {
        "fits": found.fits,
        "verdict": found.verdict.value,
        "obstacle": found.obstacle and found.obstacle.value,
        "pods": found.pods,
        "seats": found.seats,
        "summary": job_summary(found),
    }


def job_json(fleet: Fleet, answer: JobAnswer) -> Json:
    found, place = answer.found, answer.found.place
    return verdict_json(found) | {
        "job": answer.title,
        "namespace": answer.job.ranks[0].pod.namespace or None,
        "pod": None,
        "count": answer.job.gpus,
        "pool": answer.pool,
        "nodes": [{"node": name, "pods": count} for name, count in found.nodes],
        "level": found.level,
        "domain": found.domain,
        "moves": len(answer.opening.steps) if answer.opening else None,
        "queue": place and {"name": place[0], "place": place[1], "waiting": place[2]},
        "scheduler": found.said or None,
        "room_by": answer.room_by and timestamp(answer.room_by),
        "would_fit": [variant._asdict() for variant in answer.variants],
        "pools": [{"name": name} | verdict_json(each) for name, each in answer.by_pool],
        "commands": list(filter(None, [plan_command(fleet, answer)])),
    }
