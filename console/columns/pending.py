"""The table of waiting pods."""

from poolwatch.console.columns.cells import state_word
from poolwatch.console.moment import Moment
from poolwatch.core.model.fleet import Waiting
from poolwatch.core.model.verdicts import Verdict, VerdictKind
from poolwatch.core.wording.verdicts import summary
from poolwatch.core.words import age, counted
from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import Cell, toned

_FIXES = {
    VerdictKind.GATED: "wait for its gate",
    VerdictKind.FITS: "none needed",
    VerdictKind.UNKNOWN: "ask the scheduler",
    VerdictKind.TOO_LARGE: "ask for fewer GPUs",
    VerdictKind.SELECTOR: "change its selector",
    VerdictKind.TAINT: "tolerate the taint",
    VerdictKind.CPU_MEMORY: "lower its request",
    VerdictKind.STUCK: "unpin other pods",
    VerdictKind.CAPACITY: "wait, or add GPUs",
}


def pending_columns(moment: Moment) -> list[Column[Waiting]]:
    def verdict(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return state_word(found.verdict) if found else toned("…", "dim")

    def why(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return summary(found) if found else ""

    def fix(waiting: Waiting) -> Cell:
        found = moment.analysis.verdicts.get(waiting.pod.key)
        return _gentlest_fix(moment, found) if found else ""

    at = moment.fleet.at
    return [
        Column("POD", lambda w: [(f"{w.pod.namespace}/", "dim"), w.pod.name]),
        Column("WORKLOAD", lambda w: w.workload, rank=2),
        Column("GPUS", lambda w: str(w.count), True, lambda w: -w.count),
        Column("AGE", lambda w: age(w.pod.created_at, at), True, lambda w: w.pod.created_at or at),
        Column("VERDICT", verdict),
        Column("GENTLEST FIX", fix),
        Column("WHY", why, least=40),
    ]


def _gentlest_fix(moment: Moment, verdict: Verdict) -> str:
    if verdict.verdict == VerdictKind.FRAGMENTATION:
        return f"move {counted(verdict.moves or 0, 'pod')}"
    nearest = moment.fleet.nodes.get(verdict.node or "")
    if verdict.verdict == VerdictKind.SELECTOR and nearest and any(o.supply.unlabelled_as for o in nearest.offers):
        return f"label {nearest.name}"
    return _FIXES.get(verdict.verdict, "")
