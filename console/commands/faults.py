"""`poolwatch faults`."""

from collections.abc import Sequence
from typing import Any

import click

from poolwatch.console.commands.recorded import Opened, check_span, opened, word
from poolwatch.console.flags.options import Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import print_filled, print_json, print_lines, tell
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.outages import FAULT_GROUPINGS, FaultSpan, fault_sums
from poolwatch.core.words import counted, timestamp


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
    with opened(options) as source:
        source.tell_coverage(since, until)
        if job:
            return _post_mortem(source, job, since, until, form)
        source.tell_untracked(since)
        matching = [f for f in faults_in(source.history, source.cluster, since, until, node) if _is_of(f, gpu)]
        found = [fault for fault in matching if fault.maintenance == maintenance]
        if options.namespace or not by:
            found = with_holders(source.history, source.cluster, found)
    if apart := sum(fault.maintenance and not maintenance for fault in matching):
        tell(f"Not counted: {counted(apart, 'period')} of maintenance, which --maintenance lists")
    if options.namespace:
        found = [fault for fault in found if any(p.namespace == options.namespace for p in fault.holders)]
    if not found:
        tell(f"No {'maintenance' if maintenance else 'fault'} matches")
    elif source.known_until < source.now and any(fault.ended_at is None for fault in found):
        tell(f"warning: What has no end was still open when last seen, at {timestamp(source.known_until)}")
    end = min(until or source.now, source.known_until)
    if by:
        return _print_sums(source, found, by, since, end, form, "periods" if maintenance else "outages")
    return _print_faults(source, found, form)


def _is_of(fault: FaultSpan, gpu: str | None) -> bool:
    return gpu is None or any((fault.gpu or "").lower().startswith(p + gpu.lower()) for p in ("", "gpu-", "mig-"))


def _print_sums(
    source: Opened, found: Sequence[FaultSpan], by: str, since: float | None, until: float, form: str, what: str
) -> None:
    from poolwatch.console.columns.faults import fault_sum_columns

    sums = fault_sums(found, by, since, until)
    if form == "json":
        print_json([each._asdict() | {"hours": round(each.hours, 4)} | source.marks for each in sums])
    elif sums:
        print_filled(fault_sum_columns(by, what), sums)


def _print_faults(source: Opened, found: Sequence[FaultSpan], form: str) -> None:
    from poolwatch.console.columns.faults import fault_columns

    if form == "json":
        print_json([_fault_json(fault) | source.marks for fault in found])
    elif found:
        print_filled(fault_columns(source.known_until, timestamp), found)
        if any(fault.started_approximate or fault.ended_after for fault in found):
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


def _post_mortem(source: Opened, job: str, since: float | None, until: float | None, form: str) -> None:
    from poolwatch.backends.storage.history.faults import last_failure, post_mortem
    from poolwatch.backends.storage.history.reader import Query
    from poolwatch.console.commands.history import ended_json
    from poolwatch.console.wording.post_mortem import post_mortem_lines

    history, cluster, namespace = source.history, source.cluster, source.options.namespace
    last = last_failure(history, Query(cluster=cluster, workload=job, namespace=namespace, since=since, until=until))
    found = last and post_mortem(history, cluster, last, source.known_until)
    if not found:
        raise PoolwatchError(f"No failure of {job} is recorded")
    if form != "json":
        return print_lines(post_mortem_lines(found, timestamp), source.options.ascii)
    run = found.run
    document = {
        "job": found.job,
        "failed_at": timestamp(run.failed_at),
        "first": ended_json(run.first, "first"),
        "followed": [ended_json(rank, "followed") for rank in run.followers],
        "gpu_hours_lost": round(run.gpu_hours, 4),
        "faults": [*map(_fault_json, found.around)] if found.tracked or found.around else None,
        "node_outages": len(found.record),
    }
    return print_json(document | source.marks)
