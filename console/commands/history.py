"""`poolwatch history`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict, replace

from poolwatch.console.flags.options import Options, format_flag, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import SIMULATED, print_filled, print_json, tell
from poolwatch.core.accounting.usage import GROUPINGS, Usage, usage
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Placement
from poolwatch.core.words import counted, duration, timestamp

if TYPE_CHECKING:
    from poolwatch.backends.storage.history.reader import HistoryReader

_MOST_GAPS = 5
_ALWAYS = 36500.0


def _word(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    # An unset shell variable must not match everything.
    if text is not None and not (text.strip() and text.isprintable()):
        raise click.BadParameter("give a name")
    return text and text.strip()


@click.command()
@click.option("--gpu", metavar="UUID", callback=_word, help="A GPU's UUID or its start, with or without GPU-.")
@click.option("--node", metavar="NAME", callback=_word, help="Only placements on this node.")
@click.option("--workload", metavar="[KIND/]NAME", callback=_word, help="Only those of this workload or pod.")
@click.option("--run", metavar="ID", callback=_word, help="Only those of this run.")
@click.option("--since", type=TIME, help="Only those held at or after this time, such as 03:10 or 2h.")
@click.option("--until", type=TIME, help="Only those held at or before this time.")
@click.option("--at", type=TIME, help="Only those held at this moment.")
@click.option("--by", type=click.Choice(list(GROUPINGS)), help="Add up GPU-hours, with a shared card counted once.")
@format_flag
@with_options
def history(
    options: Options,
    gpu: str | None,
    node: str | None,
    workload: str | None,
    run: str | None,
    since: float | None,
    until: float | None,
    at: float | None,
    by: str | None,
    form: str,
) -> None:
    """List who held which GPU, released placements too. It needs no connection."""
    from poolwatch.backends.storage.history.reader import Query
    from poolwatch.console.exports.document import placement_json

    _check(since, until, at, by, future_allowed=bool(options.files))
    since, until = (since, until) if at is None else (at, at)
    with _opened(options, at) as (history, cluster):
        names = Query(gpu=gpu, node=node, workload=workload, run=run, namespace=options.namespace)
        query, now = replace(names, cluster=cluster, since=since, until=until), time.time()
        known_until = now if options.demo else history.watched_until(cluster, now)
        end = known_until if until is None else min(until, known_until)
        found = [] if by else history.placements(query)
        groups = usage(history.each_placement(query), by, since, end) if by else []
        if not options.files:
            _tell_coverage(history, cluster, since, now if until is None else min(until, now))
        if gpu and not (found or groups) and (blank := history.unidentified(cluster, since, until)):
            tell(f"warning: --gpu cannot match {counted(blank, 'placement')} with unknown GPUs: try --node")
    if not (found or groups):
        tell("No placement matches")
    elif known_until < now and not options.files and any(p.released_at is None for p in found):
        tell(f"warning: What has no release was still held when last seen, at {timestamp(known_until)}")
    marks = {"simulated": True} if options.demo else {}
    if by:
        if form == "json":
            print_json([{by: group.name} | _rounded(group) | marks for group in groups])
        elif groups:
            _print_usage(by, groups)
    elif form == "json":
        print_json([placement_json(placement) | marks for placement in found])
    elif found:
        _print_placements(found, known_until, whole_uuids=gpu is not None)


def _check(since: float | None, until: float | None, at: float | None, by: str | None, future_allowed: bool) -> None:
    if at is not None and (since is not None or until is not None):
        raise click.UsageError("--at is one moment: give it without --since and --until")
    if at is not None and by:
        raise click.UsageError("--by adds up hours, so it needs --since and --until in place of --at")
    if since is not None and until is not None and since > until:
        raise click.UsageError(f"--since ({timestamp(since)}) is after --until ({timestamp(until)})")
    if (start := at or since) and start > time.time() + 1 and not future_allowed:
        raise PoolwatchError(f"{timestamp(start)} is in the future")


@contextmanager
def _opened(options: Options, at: float | None) -> Iterator[tuple["HistoryReader", int]]:
    from poolwatch.console.opening import reading_history

    if options.files:
        with _history_of_files(options, at) as history:
            yield history, history.clusters()[0].id
        return
    with reading_history(options) as (history, cluster):
        if options.demo:
            tell(f"warning: {SIMULATED}")
        yield history, cluster.id


@contextmanager
def _history_of_files(options: Options, at: float | None) -> Iterator["HistoryReader"]:
    """A history of one moment, which is thrown away afterwards."""
    import asyncio
    import tempfile

    from poolwatch.backends.sources.feed import Feed
    from poolwatch.backends.storage.history.reader import HistoryReader
    from poolwatch.backends.storage.history.recorder import Recorder
    from poolwatch.console.opening import open_source

    async def load(path: Path) -> None:
        source = open_source(options, at=at)
        with closing(Recorder(path, _ALWAYS, source.now)) as recorder:
            async with Feed(source, options.settings.rules, recorder).running() as feed:
                fleet = await feed.loaded()
        if recorder.problem:
            raise PoolwatchError(recorder.problem)
        moment = f"A saved file shows one moment, {timestamp(fleet.at)}: what was deleted before it is not listed"
        for warning in (*[SIMULATED] * fleet.origin.simulated, moment, *fleet.warnings):
            tell(f"warning: {warning}")

    with tempfile.TemporaryDirectory(prefix="poolwatch-file-") as folder:
        path = Path(folder, "history.db")
        asyncio.run(load(path))
        with closing(HistoryReader(path)) as history:
            yield history


def _tell_coverage(history: "HistoryReader", cluster: int, since: float | None, until: float) -> None:
    if since is None:
        since = min(until, (history.extent(cluster) or (until,))[0])
    gaps = history.gaps(cluster, since, until)
    if since == until and not history.was_watching(cluster, until):
        tell(f"warning: Nothing was watching at {timestamp(until)}: placements may be missing")
    if len(gaps) > _MOST_GAPS:
        earlier = duration(sum(end - start for start, end in gaps[:-_MOST_GAPS]))
        tell(f"warning: Nothing was watching for {earlier} in {counted(len(gaps) - _MOST_GAPS, 'earlier gap')}")
    for start, end in gaps[-_MOST_GAPS:]:
        tell(f"warning: Nothing was watching from {timestamp(start)} to {timestamp(end)} ({duration(end - start)})")
    if unread := history.unread(cluster, since, until):
        tell(f"warning: For some of this time the recorder could not read all of: {', '.join(unread)}")


def _print_placements(placements: Sequence[Placement], known_until: float, whole_uuids: bool) -> None:
    from poolwatch.console.columns.placements import printed_history_columns

    print_filled(printed_history_columns(known_until, whole_uuids), placements)
    if any(placement.approximate for placement in placements):
        tell("~ marks when something was noticed: it may have happened earlier")


def _rounded(group: Usage) -> dict[str, object]:
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in asdict(group).items()}


def _print_usage(by: str, groups: Sequence[Usage]) -> None:
    from poolwatch.console.columns.placements import usage_columns

    print_filled(usage_columns(by), groups)
    if any(group.approximate for group in groups):
        tell("~ marks a sum with a start or a release whose time is approximate")
