"""`poolwatch history`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict, replace

from poolwatch.console.commands.recorded import check_span, opened, word
from poolwatch.console.flags.options import FILE, Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import print_filled, print_json, tell
from poolwatch.core.accounting.usage import GROUPINGS, Usage
from poolwatch.core.health.failed_runs import exit_of
from poolwatch.core.model.fleet import Placement
from poolwatch.core.words import counted, timestamp


@click.command()
@click.option("--gpu", metavar="UUID", callback=word, help="A GPU's UUID or its start, with or without GPU-.")
@click.option("--node", metavar="NAME", callback=word, help="Only placements on this node.")
@click.option("--workload", metavar="[KIND/]NAME", callback=word, help="Only those of this workload or pod.")
@click.option("--run", metavar="ID", callback=word, help="Only those of this run.")
@click.option(
    "--ended", metavar="HOW", callback=word, help="Only those that ended so: failed, evicted, OOMKilled, 137."
)
@click.option("--since", type=TIME, help="Only those held at or after this time, such as 03:10 or 2h.")
@click.option("--until", type=TIME, help="Only those held at or before this time.")
@click.option("--at", type=TIME, help="Only those held at this moment.")
@click.option("--by", type=click.Choice(list(GROUPINGS)), help="Add up GPU-hours, with a shared card counted once.")
@click.option("--copy-to", type=FILE, help="Write a consistent copy of the whole history to this new file.")
@format_flag
@with_options
def history(
    options: Options,
    gpu: str | None,
    node: str | None,
    workload: str | None,
    run: str | None,
    ended: str | None,
    since: float | None,
    until: float | None,
    at: float | None,
    by: str | None,
    copy_to: Path | None,
    form: str,
) -> None:
    """List who held which GPU, released placements too."""
    from poolwatch.backends.storage.history.faults import failure_order
    from poolwatch.backends.storage.history.reader import Query
    from poolwatch.backends.storage.history.sums import hours_by

    if copy_to:
        return _copy(options, copy_to, filtered=any((gpu, node, workload, run, ended, since, until, at, by)))
    if at is not None and (since is not None or until is not None):
        raise click.UsageError("--at is one moment: give it without --since and --until")
    if at is not None and by:
        raise click.UsageError("--by adds up hours, so it needs --since and --until in place of --at")
    since, until = (since, until) if at is None else (at, at)
    check_span(options, since, until)
    with opened(options, at) as source:
        history, cluster, known_until = source.history, source.cluster, source.known_until
        names = Query(gpu=gpu, node=node, workload=workload, run=run, namespace=options.namespace, ended=ended)
        query = replace(names, cluster=cluster, since=since, until=until)
        found = [] if by else history.placements(query)
        order = failure_order(history, cluster, found)
        groups = hours_by(history, query, by, min(until or known_until, known_until)) if by else []
        source.tell_coverage(since, until)
        if gpu and not (found or groups) and (blank := history.unidentified(cluster, since, until)):
            tell(f"warning: --gpu cannot match {counted(blank, 'placement')} with unknown GPUs: try --node")
    if not (found or groups):
        tell("No placement matches")
    elif known_until < source.now and any(p.released_at is None for p in found):
        tell(f"warning: What has no release was still held when last seen, at {timestamp(known_until)}")
    if by:
        if form == "json":
            print_json([{by: group.name} | _rounded(group) | source.marks for group in groups])
        elif groups:
            _print_usage(by, groups)
    elif form == "json":
        print_json([ended_json(p, order.get((p.key, p.placed_at))) | source.marks for p in found])
    elif found:
        _print_placements(found, order, known_until, whole_uuids=gpu is not None)
    return None


def ended_json(placement: Placement, failure: str | None) -> dict[str, Any]:
    from poolwatch.console.exports.document import placement_json

    ended = exit_of(placement)
    return placement_json(placement) | {
        "queued_at": placement.queued_at and timestamp(placement.queued_at),
        "exit_code": ended.exit_code if ended else None,
        "exit_reason": (ended and ended.exit_reason) or None,
        "exit_message": (ended and ended.message) or None,
        "failure": failure,
    }


def _copy(options: Options, target: Path, filtered: bool) -> None:
    from poolwatch.backends.storage.history.copying import copy_history
    from poolwatch.console.opening import history_path

    chosen = options.namespace or options.context or options.contexts or options.recorder_address
    if filtered or chosen or not (options.is_cluster or options.local):
        raise click.UsageError("--copy-to copies a whole history file: give it no filter, and no source but --db")
    copy_history(history_path(options), target)
    tell(f"Copied {history_path(options)} to {target}")


def _print_placements(
    placements: Sequence[Placement], order: Mapping[object, str], known_until: float, whole_uuids: bool
) -> None:
    from poolwatch.console.columns.endings import ending_columns
    from poolwatch.console.columns.placements import printed_history_columns

    print_filled([*printed_history_columns(known_until, whole_uuids), *ending_columns(order)], placements)
    if any(placement.approximate for placement in placements):
        tell("~ marks when something was noticed: it may have happened earlier")


def _rounded(group: Usage) -> dict[str, object]:
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in asdict(group).items()}


def _print_usage(by: str, groups: Sequence[Usage]) -> None:
    from poolwatch.console.columns.placements import usage_columns

    print_filled(usage_columns(by), groups)
    if any(group.approximate for group in groups):
        tell("~ marks a sum with a start or a release whose time is approximate")
