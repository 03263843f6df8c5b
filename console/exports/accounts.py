"""A report as text, Markdown, CSV or JSON."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from poolwatch.console.columns.accounts import account_columns, caveats, coverage
from poolwatch.console.exports.markdown import escaped
from poolwatch.console.exports.spreadsheet import cell_text
from poolwatch.console.output import SIMULATED
from poolwatch.core.accounting.report import Report, Row
from poolwatch.core.words import timestamp
from poolwatch.widgets.columns import tabulate
from poolwatch.widgets.text import Cell, toned

LEGEND = "IDLE, RANK WAIT and FAULTS are GPU-hours, are part of GPU-H, and can overlap."


def title(report: Report, cluster: str) -> str:
    return f"GPU use of {cluster} by {report.by}, {timestamp(report.since)} to {timestamp(report.until)}"


def notes(report: Report) -> list[str]:
    return [coverage(report), LEGEND, *caveats(report)]


def lines(report: Report, cluster: str, simulated: bool) -> Iterator[Cell]:
    yield from [toned(f"! {SIMULATED}", "warn")] * simulated
    yield from (toned(title(report, cluster), "bold"), "")
    yield from tabulate(account_columns(report), [*report.rows, report.total])
    yield ""
    yield from (toned(note, "dim") for note in notes(report))


def markdown(report: Report, cluster: str, simulated: bool) -> str:
    columns = account_columns(report)
    table = [[escaped(c.title) for c in columns], ["--:" if c.right else "---" for c in columns]]
    table += ([escaped(c.cell(row)) for c in columns] for row in (*report.rows, report.total))
    parts = (
        f"## {escaped(title(report, cluster))}",
        *[f"**{SIMULATED}**"] * simulated,
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        "\n".join(f"- {escaped(note)}" for note in notes(report)),
    )
    return "\n\n".join(parts) + "\n"


def rounded(values: dict[str, Any]) -> dict[str, Any]:
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in values.items()}


def _marks(report: Report, simulated: bool) -> dict[str, Any]:
    period = {"since": timestamp(report.since), "until": timestamp(report.until)}
    return rounded(period | {"watched": report.watched, "measured": report.measured, "simulated": simulated})


def document(report: Report, cluster: str, simulated: bool) -> dict[str, Any]:
    return {
        "cluster": cluster,
        "by": report.by,
        **_marks(report, simulated),
        "previous_watched": round(report.previous_watched, 4),
        "rows": [rounded(asdict(row)) for row in report.rows],
        "total": rounded(asdict(report.total)),
        "notes": [*caveats(report)],
    }


def spreadsheet(report: Report, simulated: bool) -> str:
    """The total is the last row. Unknown is an empty cell."""
    marks, out = _marks(report, simulated), io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*Row.__struct_fields__, *marks])
    writer.writerows(map(cell_text, (rounded(asdict(row)) | marks).values()) for row in (*report.rows, report.total))
    return out.getvalue()
