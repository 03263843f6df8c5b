"""Why a whole job waits, in words."""

from poolwatch.core.model.jobs import Bar, BarKind, JobVerdict
from poolwatch.core.model.levels import domain_name, level_name
from poolwatch.core.model.quantity import describe
from poolwatch.core.model.verdicts import Obstacle
from poolwatch.core.wording.outcomes import reason_text
from poolwatch.core.wording.verdicts import refusal_text, summary
from poolwatch.core.words import counted, number

_BARS = {
    BarKind.NO_QUEUE: "namespace {subject} has no working queue named {queue}",
    BarKind.STOPPED: "queue {queue} admits nothing: {subject}",
    BarKind.NAMESPACE: "queue {queue} does not serve namespace {subject}",
    BarKind.UNCOVERED: "queue {queue} has no quota for {subject}",
    BarKind.NO_FLAVOR: "no flavor of queue {queue} suits its selectors and tolerations",
    BarKind.NO_LEVEL: "flavor {flavor} of queue {queue} has no topology level {subject}",
    BarKind.TOO_LARGE: "it needs {wanted}, and queue {queue} can never give more than {available}",
    BarKind.IN_USE: "it needs {wanted}, and queue {queue} has {available} left",
    BarKind.BEHIND: "queue {queue} is strictly first come, first served, and {subject} is ahead",
    BarKind.NOT_ADMITTED: "queue {queue} has not admitted it",
}


def bar_text(bar: Bar) -> str:
    wanted, available = (describe(bar.subject, count) for count in (bar.wanted, bar.available))
    text = _BARS[bar.kind].format(
        queue=bar.queue, subject=bar.subject, flavor=bar.flavor, wanted=wanted, available=available
    )
    flavor = f" in flavor {bar.flavor}" if bar.flavor and bar.wanted else ""
    return text + flavor + ("; the queue may preempt to admit it" if bar.may_preempt else "")


def seats_text(found: JobVerdict) -> str:
    where = f" in the best {level_name(found.level)}" if found.level and found.domain else ""
    return (
        f"{number(found.seats)} of {counted(found.pods, 'pod')} {'has' if found.seats == 1 else 'have'} a seat{where}"
    )


def job_summary(found: JobVerdict) -> str:
    if found.barrier:
        return reason_text(found.barrier)
    if found.bar:
        quoted = f": {found.said}" if found.said and found.bar.kind is BarKind.NOT_ADMITTED else ""
        return bar_text(found.bar) + quoted
    if found.alone:
        return summary(found.alone)
    refused = found.refused and ": ".join(filter(None, (found.refused[0], refusal_text(found.refused[1]))))
    match found.obstacle:
        case None:
            return "every pod has a seat" + (
                f" in {domain_name(found.level or '', found.domain)}" if found.domain else ""
            )
        case Obstacle.GATE:
            return f"held back by {found.said}"
        case Obstacle.GANG:
            return f"its scheduler wants {found.minimum} pods at once, and only {found.pods} exist"
        case Obstacle.SCHEDULER:
            return f"there is room, but its scheduler says: {found.said}"
        case Obstacle.NOT_EVALUATED:
            return f"this is not evaluated: {refused}"
        case Obstacle.TOPOLOGY:
            best = f"{found.seats} of {counted(found.pods, 'pod')}"
            return f"no one {level_name(found.level or '')} has room: the best seats {best}"
    return f"{seats_text(found)}; {f'for the next, {refused}' if refused else 'no node has the GPUs free for another'}"
