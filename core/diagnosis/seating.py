"""The plan for one waiting pod, which follows from its verdict."""

from poolwatch.core.diagnosis import verdicts
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.model.fleet import Fleet, Waiting
from poolwatch.core.model.verdicts import VerdictKind
from poolwatch.core.planning.packing.solve import Solution
from poolwatch.core.planning.plans import Plan, blockers, cautions_for, moves_of, require_known
from poolwatch.core.planning.steering import procedure
from poolwatch.core.wording.verdicts import summary


def plan_pod(fleet: Fleet, analyst: Analyst, waiting: Waiting) -> Plan:
    planners = analyst.planners(fleet)
    verdict = verdicts.verdict_for(fleet, waiting, planners)
    goal = f"seat {waiting.pod.namespace}/{waiting.pod.name}"
    if verdict.moves is None or verdict.pool is None:
        pools = verdicts.usable(waiting, planners)
        for planner in pools:
            require_known(planner)
        room = bool(pools) and not {VerdictKind.FITS, VerdictKind.UNKNOWN}.isdisjoint(verdict.causes)
        reasons = [] if room else [f"{verdict.verdict}: {summary(verdict)}"]
        # A pod whose claims are all allocated needs no more GPUs, so their layout is not what blocks it.
        for planner in pools if waiting.wanted and not room else ():
            reasons += blockers(planner.board, planner.board.shape(waiting.wanted, waiting.need), (), waiting.wanted)
        exact = room or all(planner.seat(waiting.wanted, waiting.need).exact for planner in pools)
        notes = (summary(verdict),) if room else ()
        return Plan(
            pool=verdict.pool,
            size=waiting.count,
            goal=goal,
            slots_before=int(room),
            reached=room,
            exact=exact,
            blockers=tuple(reasons),
            notes=notes,
        )
    planner = analyst.planner(fleet, verdict.pool)
    solution: Solution = planner.seat(waiting.wanted, waiting.need)
    assert solution.seat_node is not None
    gentler = (
        []
        if verdict.verdict is VerdictKind.FRAGMENTATION
        else [f"Look first at its verdict, {verdict.verdict}: {summary(verdict)}."]
    )
    if unevaluated := waiting.need.constraints.unevaluated:
        gentler.append(f"It may still not be seated, because this is not evaluated: {', '.join(unevaluated)}.")
    return Plan(
        pool=verdict.pool,
        size=waiting.count,
        goal=f"{goal} on {planner.board.states[solution.seat_node].name}",
        slots=1,
        reached=True,
        exact=all(s.seat(waiting.wanted, waiting.need).exact for s in verdicts.usable(waiting, planners)),
        moves=moves_of(planner.board, solution.steps),
        procedure=procedure(fleet, planner.board, solution.steps, [solution.seat_node], waiting),
        notes=(*gentler, *cautions_for(fleet, solution.steps)),
    )
