"""`poolwatch snapshot`."""

from contextlib import suppress
from pathlib import Path

import click

from poolwatch.console.exports.formats import FORMATS, SUFFIXES, VIEWS, format_of, render, save
from poolwatch.console.flags.options import FILE, Options, with_options
from poolwatch.console.flags.times import TIME
from poolwatch.console.output import as_text, print_result, tell, tell_warnings, wants_ascii, wants_colour


@click.command()
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default table, or what -o's suffix says.")
@click.option("--view", type=click.Choice(VIEWS), help="One view. By default the overview, or in JSON and YAML all.")
@click.option("--at", type=TIME, help="A past moment from the history; with --from, the moment that the file shows.")
@click.option("-o", "--output", type=FILE, help="Write here.")
@with_options
def snapshot(options: Options, form: str | None, view: str | None, at: float | None, output: Path | None) -> None:
    """Print or save the fleet at one moment."""
    export(options, form, view, at, None if output == Path("-") else output)


def export(
    options: Options,
    form: str | None = None,
    view: str | None = None,
    at: float | None = None,
    output: Path | None = None,
) -> None:
    from poolwatch.console.moment import analysed_moment
    from poolwatch.console.offenders import Offenders
    from poolwatch.console.opening import read_fleet

    if output:
        _protect_inputs(options, output)
    form = form or _format_for(output)
    if options.contexts:
        return _export_clusters(options, form, view, at, output)
    fleet = read_fleet(options, at)
    moment = Offenders(options).added_to(analysed_moment(fleet, options.namespace))
    text = render(moment, form, view, wants_ascii(options.ascii), colour=not output and wants_colour())
    # A table carries its own warnings.
    if output or form != "table":
        tell_warnings(fleet)
    if form == "prometheus" and (view or options.namespace):
        tell("warning: The gauges cover the whole fleet, whatever --view and -n say")
    return _deliver(text, form, output)


def _export_clusters(options: Options, form: str, view: str | None, at: float | None, output: Path | None) -> None:
    from poolwatch.console.clusters import read_clusters, require_any, tell_warnings_of
    from poolwatch.console.exports.clusters import clusters_json, clusters_lines
    from poolwatch.console.moment import analysed_moment
    from poolwatch.console.offenders import Offenders
    from poolwatch.console.together import Absence, Seen, seen_as

    if form not in ("table", "json"):
        raise click.UsageError(f"--contexts gives a table or JSON; for {form}, choose one cluster with --context")
    readings, clusters = read_clusters(options, at), list[Seen]()
    for context, own, fleet, error in readings:
        moment = fleet and Offenders(own).added_to(analysed_moment(fleet, options.namespace))
        clusters.append(seen_as(context, moment) if moment else Seen(context, None, Absence("unread", error or "")))
    # A table carries its own warnings.
    if output or form != "table" or not any(each.moment for each in clusters):
        tell_warnings_of(readings)
    if form == "json":
        _deliver(clusters_json(clusters, view), form, output)
    elif any(each.moment for each in clusters):
        lines = clusters_lines(clusters, view)
        _deliver(as_text(lines, wants_ascii(options.ascii), colour=not output and wants_colour()), form, output)
    require_any(readings)


def _deliver(text: str, form: str, output: Path | None) -> None:
    if output:
        save(output, text)
        tell(f"Wrote {output}")
    else:
        # Only a table follows the locale. The other formats are UTF-8 everywhere.
        print_result(text if form == "table" else text.encode(errors="replace"))


def _format_for(output: Path | None) -> str:
    if output is None or not output.suffix:
        return "table"
    if form := format_of(output):
        return form
    raise click.UsageError(f"no format ends in {output.suffix}: use one of {' '.join(SUFFIXES)}, or give --format")


def _protect_inputs(options: Options, output: Path) -> None:
    from poolwatch.console.opening import history_path

    for path in (*options.files, history_path(options), options.kubeconfig, options.settings_file, options.token_file):
        with suppress(OSError):
            if path and output.samefile(path):
                raise click.UsageError(f"-o would overwrite {output}, which Poolwatch reads: give another file")
