"""`poolwatch snapshot`."""

from pathlib import Path

import click

from poolwatch.console.exports.formats import FORMATS, VIEWS, format_of, render, save
from poolwatch.console.options import Options, with_options
from poolwatch.console.output import tell, tell_warnings, wants_ascii, wants_colour
from poolwatch.console.times import TIME


@click.command()
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default table, or what -o's suffix says.")
@click.option("--view", type=click.Choice(VIEWS), help="One view. By default the overview, or in JSON and YAML all.")
@click.option("--at", type=TIME, help="A past moment from the history; with --from, the moment that the file shows.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, readable=False, path_type=Path), help="Write here.")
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
    from poolwatch.console.moment import judge
    from poolwatch.console.opening import history_path, read_fleet

    if output and output.exists():
        kept = (*map(Path, options.files), history_path(options))
        if any(path.exists() and output.samefile(path) for path in kept):
            raise click.UsageError(f"-o would overwrite {output}, which Poolwatch reads: give another file")
    form = form or (output and format_of(output)) or "table"
    fleet = read_fleet(options, at)
    moment = judge(fleet, options.namespace)
    text = render(moment, form, view, wants_ascii(options.ascii), colour=not output and wants_colour())
    # A table carries its own warnings.
    if output or form != "table":
        tell_warnings(fleet)
    if output:
        save(output, text)
        tell(f"Wrote {output}")
    else:
        click.echo(text.encode(errors="replace") if form != "table" else text, nl=False)
