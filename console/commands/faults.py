"""`poolwatch faults`."""

from typing import TYPE_CHECKING, Any

import click

from poolwatch.console.commands.across import Answers, ask_each
from poolwatch.console.commands.recorded import Opened, check_span, word
from poolwatch.console.flags.options import Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import print_json, print_lines, tell
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.outages import FAULT_GROUPINGS, FaultSpan, FaultSum, fault_sums
from poolwatch.core.words import counted, timestamp
from poolwatch.widgets.text import toned

if TYPE_CHECKING:
    from poolwatch.backends.storage.history.faults import PostMortem


@click.command()
@click.option("--node", metavar="NAME", callback=word, help="Only the faults of this node and its GPUs.")
@click.option("--gpu", metavar="UUID", callback=word, help="Only those of this GPU: its UUID or the start of it.")
@click.option("--since", type=TIME, help="Only those open at or after this time, such as 03:10 or 7d.")
@click.option("--until", type=TIME, help="Only those open at or before this time.")
@click.option("--by", type=click.Choice(list(FAULT_GROUPINGS)), help="Count outages and their hours, worst first.")
@click.option("--maintenance", is_flag=True, help="List cordons and other planned stops in place of faults.")
@click.option("--post-mortem", "job", metavar="[KIND/]NAME", callback=word, help="Explain this job's last failure.")
@format_flag
@with_options
def faults(
    options: Options,
    node: str | None,
    gpu: str | None,
    since: float | None,
    until: float | None,
    by: str | None,
    maintenance: bool,
    job: str | None,
    form: str,
) -> None:
    """List what broke, when, and who was on it."""
    from poolwatch.backends.storage.history.faults import faults_in, with_holders

    check_span(options, since, until)
    if job and (node or gpu or by or maintenance):
        raise click.UsageError("--post-mortem is about one job: give it without --node, --gpu, --by and --maintenance")
    if job:
        return _post_mortems(options, job, since, until, form)

    def ask(source: Opened) -> list[FaultSpan]:
        source.tell_coverage(since, until)
        source.tell_untracked(since)
        matching = [f for f in faults_in(source.history, source.cluster, since, until, node) if _is_of(f, gpu)]
        found = [fault for fault in matching if fault.maintenance == maintenance]
        if options.namespace or not by:
            found = with_holders(source.history, source.cluster, found)
        if apart := sum(fault.maintenance and not maintenance for fault in matching):
            source.say(f"Not counted: {counted(apart, 'period')} of maintenance, which --maintenance lists")
        if options.namespace:
            found = [fault for fault in found if any(p.namespace == options.namespace for p in fault.holders)]
        if not found:
            source.say(f"No {'maintenance' if maintenance else 'fault'} matches")
        elif source.known_until < source.now and any(fault.ended_at is None for fault in found):
            source.say(f"warning: What has no end was still open when last seen, at {timestamp(source.known_until)}")
        return found

    answers = ask_each(options, ask)
    if by:
        _print_sums(answers, by, since, until, form, "periods" if maintenance else "outages")
    else:
        _print_faults(answers, form)
    return answers.finish()


def _is_of(fault: FaultSpan, gpu: str | None) -> bool:
    return gpu is None or any((fault.gpu or "").lower().startswith(p + gpu.lower()) for p in ("", "gpu-", "mig-"))


def _print_sums(
    answers: Answers[list[FaultSpan]], by: str, since: float | None, until: float | None, form: str, what: str
) -> None:
    from poolwatch.console.columns.faults import fault_sum_columns

    def sums(source: Opened, found: list[FaultSpan]) -> list[FaultSum]:
        return fault_sums(found, by, since, min(until or source.now, source.known_until))

    def document(source: Opened, found: list[FaultSpan]) -> list[dict[str, Any]]:
        return [each._asdict() | {"hours": round(each.hours, 4)} | source.marks for each in sums(source, found)]

    if form == "json":
        print_json(answers.document("faults", document))
    else:
        columns = fault_sum_columns(by, what)
        answers.print_table(lambda *each: (columns, sums(*each)), lambda each: (-each.faults, -each.hours))


def _print_faults(answers: Answers[list[FaultSpan]], form: str) -> None:
    from poolwatch.console.columns.faults import fault_columns

    if form == "json":
        print_json(answers.document("faults", lambda source, found: [_fault_json(f) | source.marks for f in found]))
        return
    shown = answers.print_table(
        lambda source, found: (fault_columns(source.known_until, timestamp), found), lambda fault: fault.started_at
    )
    if any(fault.started_approximate or fault.ended_after for fault in shown):
        tell("~ marks when something was noticed: it may have happened earlier")


def _fault_json(fault: FaultSpan) -> dict[str, Any]:
    return {
        "node": fault.node,
        "gpu": fault.gpu,
        "kind": fault.kind,
        "text": fault.text,
        "started_at": timestamp(fault.started_at),
        "ended_at": fault.ended_at and timestamp(fault.ended_at),
        "ended_after": fault.ended_after and timestamp(fault.ended_after),
        "approximate": fault.started_approximate or fault.ended_after is not None,
        "maintenance": fault.maintenance,
        "holders": [
            {"namespace": p.namespace, "pod": p.pod, "workload": p.workload, "gpus": p.gpus} for p in fault.holders
        ],
    }


def _post_mortems(options: Options, job: str, since: float | None, until: float | None, form: str) -> None:
    from poolwatch.backends.storage.history.faults import last_failure, post_mortem
    from poolwatch.backends.storage.history.reader import Query
    from poolwatch.console.wording.post_mortem import post_mortem_lines

    def ask(source: Opened) -> "PostMortem | None":
        source.tell_coverage(since, until)
        query = Query(cluster=source.cluster, workload=job, namespace=options.namespace, since=since, until=until)
        last = last_failure(source.history, query)
        return post_mortem(source.history, source.cluster, last, source.known_until) if last else None

    answers = ask_each(options, ask)
    failures = {context: found for context, (_, found) in answers.found.items() if found}
    if answers.found and not failures:
        raise PoolwatchError(f"No failure of {job} is recorded")
    if form == "json":
        print_json(answers.document("faults", lambda source, found: found and _post_mortem_json(found) | source.marks))
    else:
        for number, (context, found) in enumerate(failures.items()):
            heading = [*[""] * bool(number), toned(f"In {context}", "heading")] if context else []
            print_lines([*heading, *post_mortem_lines(found, timestamp)], options.ascii)
    answers.finish()


def _post_mortem_json(found: "PostMortem") -> dict[str, Any]:
    from poolwatch.console.commands.history import ended_json

    run = found.run
    return {
        "job": found.job,
        "failed_at": timestamp(run.failed_at),
        "first": ended_json(run.first, "first"),
        "followed": [ended_json(rank, "followed") for rank in run.followers],
        "gpu_hours_lost": round(run.gpu_hours, 4),
        "faults": [*map(_fault_json, found.around)] if found.tracked or found.around else None,
        "node_outages": len(found.record),
    }
