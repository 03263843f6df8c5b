"""`poolwatch report`."""

from pathlib import Path

import click

from poolwatch.console.commands.recorded import check_span, opened
from poolwatch.console.flags.options import FILE, Options, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import as_json, as_text, print_result, tell, wants_ascii, wants_colour
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import timestamp

_USUAL_PERIOD = 7 * 86400
_FORMS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html"}


def _grouping(_context: click.Context, _option: click.Parameter, text: str) -> str:
    kind, _, key = text.partition(":")
    if text not in ("namespace", "workload", "pool") and not (kind == "label" and key.strip() and key.isprintable()):
        raise click.BadParameter(f"{text!r} is not namespace, workload, pool or label:KEY")
    return text


@click.command()
@click.option("--since", type=TIME, help="The start of the period, such as 30d. By default a week before its end.")
@click.option("--until", type=TIME, help="The end of the period. By default now.")
@click.option(
    "--by", default="namespace", metavar="GROUP", callback=_grouping, help="namespace, workload, pool or label:KEY."
)
@click.option("--format", "form", type=click.Choice([*_FORMS.values()]), help="By default, as the file's name says.")
@click.option("-o", "--output", type=FILE, help="Write to this file.")
@with_options
def report(
    options: Options, since: float | None, until: float | None, by: str, form: str | None, output: Path | None
) -> None:
    """Add up GPU-hours held, idle and lost, with waits and cost."""
    from poolwatch.backends.storage.history import sums
    from poolwatch.console.exports import accounts, accounts_page, formats
    from poolwatch.console.opening import history_path

    check_span(options, since, until)
    output = None if str(output) == "-" else output
    if not (form := form or (_FORMS.get(output.suffix.lower()) if output else "table")):
        raise click.UsageError(f"{output} does not end in one of {' '.join(_FORMS)}: give --format")
    with opened(options) as source:
        history, cluster, name, simulated = source.history, source.cluster, source.name, source.simulated
        if output and output.exists() and (path := history_path(options)).exists() and output.samefile(path):
            raise PoolwatchError(f"Cannot write {output}: it is the history")
        end = min(until or source.now, source.now)
        if (start := since or end - _USUAL_PERIOD) >= end:
            raise PoolwatchError(f"The period is empty: it starts at {timestamp(start)} and ends at {timestamp(end)}")
        source.tell_losses(start, end)
        found = sums.report(
            history,
            cluster,
            by,
            start,
            end,
            known_until=source.known_until,
            prices=options.settings.prices,
            namespace=options.namespace,
        )
        held = (
            sums.held_over_time(history, cluster, start, end, accounts_page.chart_step(found)) if form == "html" else []
        )
    if by.startswith(sums.LABEL) and any(row.name == sums.LABEL_NOT_KEPT for row in found.rows):
        tell(f"warning: {by} was not recorded for some placements: `labels` under [history] names those to keep")
    name += f", namespace {options.namespace}," if options.namespace and form != "json" else ""
    match form:
        case "json":
            text = as_json(accounts.document(found, name, simulated))
        case "csv":
            text = accounts.spreadsheet(found, simulated)
        case "markdown":
            text = accounts.markdown(found, name, simulated)
        case "html":
            text = accounts_page.page(found, name, simulated, held)
        case _:
            lines = accounts.lines(found, name, simulated)
            text = as_text(lines, wants_ascii(options.ascii), wants_colour() and not output)
    if output:
        formats.save(output, text)
    else:
        print_result(text if form == "table" else text.encode())
