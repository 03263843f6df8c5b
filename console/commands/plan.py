"""`poolwatch plan`."""

import click

from poolwatch.console.commands.explain import pod_name
from poolwatch.console.flags.options import NAME, Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import print_answer, print_json, tell_warnings
from poolwatch.core.errors import PoolwatchError


def _slots(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text not in (None, "all") and not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise click.BadParameter("give a number from 1 up, or `all`")
    return text


@click.command()
@click.argument("pod", type=NAME, metavar="[NS/POD]", required=False)
@click.option("--pool", type=NAME, help="The pool in which to open slots.")
@click.option("--size", type=click.IntRange(1, 1_000_000), metavar="N", help="The GPUs of one slot.")
@click.option("--slots", metavar="K|all", callback=_slots, help="How many more slots to open. By default one.")
@click.option("--at", type=TIME, help="Plan for a past moment.")
@format_flag
@with_options
def plan(
    options: Options,
    pod: str | None,
    pool: str | None,
    size: int | None,
    slots: str | None,
    at: float | None,
    form: str,
) -> None:
    """Print the fewest moves that open a seat. Nothing is run."""
    from poolwatch.console.exports.document import marks, plan_json
    from poolwatch.console.opening import read_fleet
    from poolwatch.console.wording.answers import the_plan
    from poolwatch.core.diagnosis.analysis import Analyst
    from poolwatch.core.diagnosis.explain import find_waiting
    from poolwatch.core.diagnosis.seating import plan_pod
    from poolwatch.core.planning.plans import plan_slots

    if (pool or size or slots) if pod else not (pool and size):
        raise click.UsageError("give either a pod, as NS/POD, or --pool P and --size N")
    fleet = read_fleet(options, at)
    tell_warnings(fleet, mark_simulated=form == "json")
    if pod:
        found = plan_pod(fleet, Analyst(), find_waiting(fleet, *pod_name(options, pod)))
    else:
        found = plan_slots(
            fleet, Analyst().planner(fleet, pool or ""), size or 0, None if slots == "all" else int(slots or 1)
        )
    if form == "json":
        print_json(plan_json(found) | marks(fleet))
    else:
        print_answer(fleet, the_plan(found), options.ascii)
    if not found.reached:
        outcome = f"The plan opens only {found.slots} of {slots} slots" if found.moves else found.headline
        raise PoolwatchError(": ".join((outcome, *found.blockers[:1])))
