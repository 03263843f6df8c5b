"""A plan as JSON, which is also the file that `poolwatch apply` reads."""

from enum import StrEnum, auto

import msgspec
from msgspec import Struct

from poolwatch.console.exports.document import Json, marks
from poolwatch.core.model.fleet import Fleet, Origin
from poolwatch.core.planning.plans import Plan
from poolwatch.core.planning.steps import Steps

VERSION = 1


class MadeFrom(StrEnum):
    CLUSTER = auto()
    PAST = auto()
    FILE = auto()
    DEMO = auto()


class Tie(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The cluster that a plan is for. `uid` is that of its namespace kube-system."""

    made_from: MadeFrom
    name: str
    uid: str | None = None
    server: str | None = None


def made_from(origin: Origin) -> MadeFrom:
    if origin.simulated:
        return MadeFrom.DEMO
    return MadeFrom.PAST if origin.replay else MadeFrom.CLUSTER if origin.kind == "cluster" else MadeFrom.FILE


def tie_of(fleet: Fleet) -> Tie:
    origin, saved = fleet.origin, fleet.snapshot.namespaces.get(("", "kube-system"))
    uid = None if origin.simulated else origin.cluster_uid or (saved.uid if saved else None)
    return Tie(made_from=made_from(origin), name=origin.name, uid=uid, server=origin.server)


def plan_json(plan: Plan, fleet: Fleet) -> Json:
    return {
        "goal": plan.goal,
        "pool": plan.pool,
        "size": plan.size,
        "slots": plan.slots,
        "slots_before": plan.slots_before,
        "reached": plan.reached,
        "exact": plan.exact,
        "moves": moves_json(plan.procedure.steps),
        "stranded": [
            {"namespace": each.placement.namespace, "pod": each.placement.pod, "reason": each.reason}
            for each in plan.stranded
        ],
        "gangs": [{"namespace": g.namespace, "kind": g.kind, "name": g.name, "held": g.held} for g in plan.gangs],
        "blockers": list(plan.blockers),
        "notes": list(plan.notes),
        **marks(fleet),
        "version": VERSION,
        "cluster": msgspec.to_builtins(tie_of(fleet)),
        "steps": msgspec.to_builtins(plan.procedure.steps),
        "commands": [command.text for command in plan.procedure.commands],
        "undo": [command.text for command in plan.procedure.undo],
    }


def moves_json(steps: Steps) -> list[Json]:
    return [{"namespace": s.namespace, "pod": s.pod, "from": s.source, "to": s.target} for s in steps.evictions]
