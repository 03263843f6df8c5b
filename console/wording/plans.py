"""A plan as a short list that a person can check."""

from collections.abc import Iterator

from poolwatch.console.wording.parts import Lines, section
from poolwatch.core.model.fleet import Fleet, Origin
from poolwatch.core.planning.plan_file import MadeFrom, Tie, tie_of
from poolwatch.core.planning.plans import Plan
from poolwatch.core.planning.step_titles import listed
from poolwatch.core.planning.steps import Cost, Steps
from poolwatch.core.wording.kubectl import quoted
from poolwatch.core.words import counted, duration, printable, timestamp
from poolwatch.widgets.text import toned

_COSTS = {
    Cost.ONLY_REPLICA: "the only replica, so its service is down meanwhile",
    Cost.LAST_READY: "the last ready replica, so its service is down meanwhile",
    Cost.NOT_READY: "not ready now, and the plan stops if its replacement is not either",
    Cost.NOTEBOOK: "a notebook, which loses what it has in memory",
    Cost.STATEFUL: "stateful",
}


def the_steps(steps: Steps) -> Lines:
    yield from section(
        "STEPS" + (": a target has room, but the scheduler may choose another node" if steps.evictions else "")
    )
    entries = [*listed(steps)]
    width = len(str(len(entries)))
    for number, (text, costs) in enumerate(entries, 1):
        yield [(f"{number:>{width}}  ", "dim"), text]
        if costs:
            yield [" " * (width + 2), ("! " + "; ".join(_COSTS[cost] for cost in costs), "warn")]
    times = [step.ready_seconds for step in steps.evictions]
    if total := sum(filter(None, times)):
        estimate = f"{'over' if None in times else 'about'} {duration(total)} in all"
        yield toned(f"Each move waits until Ready: {estimate}, going by their last starts.", "dim")


def provenance(tie: Tie, at: str) -> str | None:
    """None for a plan from a live cluster."""
    if tie.made_from is MadeFrom.DEMO:
        return "This plan is for the simulated fleet, and cannot be applied."
    if tie.made_from is MadeFrom.CLUSTER:
        return None
    source = (
        f"a past moment of {tie.name}, {at}" if tie.made_from is MadeFrom.PAST else f"{tie.name}, not a live cluster"
    )
    proviso = "is applied only if it is still valid" if tie.uid else "cannot be applied: nothing ties it to a cluster"
    return f"This plan is from {source}, and {proviso}."


def can_be_applied(tie: Tie) -> bool:
    return tie.uid is not None or tie.made_from is MadeFrom.CLUSTER


def apply_line(origin: Origin, file: str) -> str:
    return quoted("poolwatch", *origin.kubectl_flags, "apply", file)


def the_plan(plan: Plan, fleet: Fleet) -> Lines:
    yield toned(plan.headline, "bold" if plan.reached or plan.moves else "bad bold")
    if plan.procedure.steps and (mark := provenance(tie_of(fleet), timestamp(fleet.at))):
        yield toned(mark, "warn")
    yield from plan.notes
    if plan.stranded:
        yield from section("PODS THAT CANNOT MOVE")
        for each in plan.stranded:
            held = counted(each.placement.count, each.placement.unit)
            yield f"{each.placement.holder} ({held}) on {each.placement.node}: {each.reason}"
    if plan.gangs:
        yield from section("GANGS THAT WOULD DIE WITH THESE NODES")
        yield from (f"{gang.title}, which holds {counted(gang.held, 'gpu')} in all" for gang in plan.gangs)
    if plan.procedure.steps:
        yield from the_steps(plan.procedure.steps)
    if plan.blockers:
        yield from section("WHAT BLOCKS MORE" if plan.moves or plan.reached else "WHAT BLOCKS IT")
        yield from plan.blockers


def how_to_apply(plan: Plan, fleet: Fleet) -> Lines:
    if plan.procedure.steps and can_be_applied(tie_of(fleet)):
        yield from section("TO CARRY IT OUT")
        yield "Add `--format json > plan.json` to this command, and then:"
        yield toned(apply_line(fleet.origin, "plan.json"), "command")


def as_script(plan: Plan, fleet: Fleet) -> Iterator[str]:
    """The undo is in comments, so that all of it can go to a shell."""

    def comments(*texts: str | None) -> Iterator[str]:
        return (f"# {printable(text)}" for text in texts if text)

    yield from comments(plan.headline, provenance(tie_of(fleet), timestamp(fleet.at)))
    for command in plan.procedure.commands:
        yield from (*comments(command.why), command.text)
    for command in plan.procedure.undo:
        yield from comments(f"{command.why}:", command.text)
