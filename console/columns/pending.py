"""The table of waiting pods."""

from poolwatch.console.columns.cells import state_word
from poolwatch.console.moment import Moment
from poolwatch.core.model.fleet import Waiting
from poolwatch.core.model.verdicts import Obstacle, Verdict, VerdictKind
from poolwatch.core.wording.verdicts import preemption_text, summary
from poolwatch.core.words import age, counted, number
from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import Cell, toned

_FIXES = {
    None: "none needed",
    Obstacle.GATE: "wait for its gate",
    Obstacle.NOT_EVALUATED: "ask the scheduler",
    Obstacle.NO_NODE: "add such a node",
    Obstacle.SELECTOR: "change its selector",
    Obstacle.VOLUME: "see its volume",
    Obstacle.DEVICES: "see its claim",
    Obstacle.POD_AFFINITY: "see its affinity",
    Obstacle.ANTI_AFFINITY: "see anti-affinity",
    Obstacle.SPREAD: "loosen its spread",
    Obstacle.HOST_PORT: "use another port",
    Obstacle.TAINT: "tolerate the taint",
    Obstacle.RESOURCE: "lower its request",
    Obstacle.PREEMPTING: "wait for victims",
    Obstacle.NOMINATED: "wait its turn",
}
_FOR_GPUS = {VerdictKind.TOO_LARGE: "ask for fewer GPUs", VerdictKind.STUCK: "unpin other pods"}


def pending_columns(moment: Moment) -> list[Column[Waiting]]:
    def verdict(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return state_word(found.verdict) if found else toned("…", "dim")

    def why(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        preempts = found and found.preemption and not found.preemption.under_way and found.preemption
        return "; ".join((summary(found), *([preemption_text(preempts)] if preempts else []))) if found else ""

    def fix(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return _gentlest_fix(moment, found) if found else ""

    at = moment.fleet.at
    return [
        Column("POD", lambda w: [(f"{w.pod.namespace}/", "dim"), w.pod.name]),
        Column("WORKLOAD", lambda w: w.workload, rank=2),
        Column("GPUS", lambda w: str(w.count), True, lambda w: -w.count),
        Column("PRIO", lambda w: number(w.need.priority), True, lambda w: -w.need.precedence, rank=1),
        Column("AGE", lambda w: age(w.pod.created_at, at), True, lambda w: w.pod.created_at or at),
        Column("VERDICT", verdict),
        Column("GENTLEST FIX", fix),
        Column("WHY", why, least=40),
    ]


def _gentlest_fix(moment: Moment, verdict: Verdict) -> str:
    if verdict.preemption and not verdict.preemption.under_way:
        return f"it preempts {len(verdict.preemption.victims)}"
    if verdict.verdict is VerdictKind.FRAGMENTATION:
        return f"move {counted(verdict.moves or 0, 'pod')}"
    nearest = moment.fleet.nodes.get(verdict.node or "")
    if verdict.obstacle is Obstacle.SELECTOR and nearest and any(o.supply.unlabelled_as for o in nearest.offers):
        return f"label {nearest.name}"
    return _FIXES.get(verdict.obstacle) or _FOR_GPUS.get(verdict.verdict, "wait, or add GPUs")
