"""`poolwatch history`."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from poolwatch.console.commands.replies import Recalled, check_span, warnings
from poolwatch.console.flags.options import FILE, format_flag, with_options, word
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import print_json, tell
from poolwatch.core.accounting.coverage import Coverage, Covered
from poolwatch.core.accounting.past import Listing
from poolwatch.core.accounting.query import Query
from poolwatch.core.accounting.usage import GROUPINGS, Usage
from poolwatch.core.model.fleet import Placement
from poolwatch.core.words import counted, timestamp
from poolwatch.engine.options import Options
from poolwatch.widgets.columns import Column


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
@click.option("--prune", is_flag=True, help="Drop what is older than --since or the settings keep, from now on too.")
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
    prune: bool,
    form: str,
) -> None:
    """List who held which GPU, released placements too."""
    filtered = any((gpu, node, workload, run, ended, until, at, by))
    if copy_to or prune:
        return _whole_file(options, copy_to, since, filtered or bool(copy_to and (since or prune)))
    if at is not None and (since is not None or until is not None):
        raise click.UsageError("--at is one moment: give it without --since and --until")
    if at is not None and by:
        raise click.UsageError("--by adds up hours, so it needs --since and --until in place of --at")
    since, until = (since, until) if at is None else (at, at)
    check_span(options, since, until)
    names = Query(gpu=gpu, node=node, workload=workload, run=run, namespace=options.namespace, ended=ended)
    query = replace(names, since=since, until=until)
    return _add_up(options, query, by, form) if by else _list(options, query, at, form)


def _no_match(query: Query) -> str:
    return "No placement matches" + f" in namespace {query.namespace}" * bool(query.namespace)


def _list(options: Options, query: Query, at: float | None, form: str) -> None:
    from poolwatch.console.columns.endings import ending_columns
    from poolwatch.console.columns.placements import printed_history_columns
    from poolwatch.console.exports.past import ended_json
    from poolwatch.engine.clusters import ask_each
    from poolwatch.engine.requests.past import ListPlacements

    def remarks(answer: Covered[Listing]) -> Iterator[str]:
        found, coverage = answer.found, answer.coverage
        yield from warnings(coverage.about_gaps())
        if found.unidentified:
            missed = counted(found.unidentified, "placement")
            yield f"warning: --gpu cannot match {missed} with unknown GPUs: try --node"
        if not found.placements:
            yield _no_match(query)
        elif coverage.known_until < coverage.now and any(p.released_at is None for p in found.placements):
            yield f"warning: What has no release was still held when last seen, at {timestamp(coverage.known_until)}"

    def document(_context: str, answer: Covered[Listing]) -> list[dict[str, Any]]:
        return [ended_json(p, answer.found.failure_order.get(p.interval)) for p in answer.found.placements]

    def table(found: Listing, coverage: Coverage) -> tuple[list[Column[Placement]], Sequence[Placement]]:
        columns = printed_history_columns(coverage.known_until, whole_uuids=query.gpu is not None)
        return [*columns, *ending_columns(found.failure_order)], found.placements

    answers = Recalled(ask_each(options, ListPlacements(query), tell, at), remarks)
    if form == "json":
        print_json(answers.document("history", document))
    elif any(placement.approximate for placement in answers.print_table(table, lambda p: p.placed_at or 0)):
        tell("~ marks when something was noticed: it may have happened earlier")
    answers.finish()


def _add_up(options: Options, query: Query, by: str, form: str) -> None:
    from poolwatch.console.columns.placements import usage_columns
    from poolwatch.console.exports.past import usage_json
    from poolwatch.engine.clusters import ask_each
    from poolwatch.engine.requests.past import AddUp

    def remarks(answer: Covered[list[Usage]]) -> Iterator[str]:
        yield from warnings(answer.coverage.about_gaps())
        if not answer.found:
            yield _no_match(query)

    answers = Recalled(ask_each(options, AddUp(query, by), tell), remarks)
    if form == "json":
        print_json(answers.document("history", lambda _, answer: [usage_json(by, group) for group in answer.found]))
    elif any(
        g.approximate for g in answers.print_table(lambda found, _: (usage_columns(by), found), lambda g: -g.gpu_hours)
    ):
        tell("~ marks a sum with a start or a release that nothing saw: it may be more")
    answers.finish()


def _whole_file(options: Options, copy_to: Path | None, since: float | None, filtered: bool) -> None:
    from poolwatch.engine import history_file

    chosen = options.namespace or options.context or options.contexts or options.recorder_address
    if filtered or chosen or not (options.is_cluster or options.local):
        doing = "--copy-to copies" if copy_to else "--prune works on"
        raise click.UsageError(f"{doing} a whole history file: give it no filter, and no source but --db")
    days = None if since is None else round((time.time() - since) / 86400, 2)
    if days is not None and days <= 0:
        raise click.UsageError("--since says how much to keep, so it must lie in the past")
    tell(history_file.copy(options, copy_to) if copy_to else history_file.prune(options, days))
