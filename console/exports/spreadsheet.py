"""One list of the JSON document as CSV. Unknown is an empty cell."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from poolwatch.console.exports.document import Json
from poolwatch.core.words import printable

# These are on every row, because a CSV file has no other place for them.
_MARKS = ("at", "simulated", "complete")


def _flat(record: Json) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if key == "sizes":
            yield from ((f"{name}_{size['size']}", n) for size in value for name, n in size.items() if name != "size")
        elif isinstance(value, dict):
            yield from _flat(value)
        elif key not in ("fragmentation", "benchmark"):
            yield key, value


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(_cell(part) for part in value.values() if part is not None)
    if isinstance(value, list):
        return "; ".join(map(_cell, value))
    if isinstance(value, str):
        text = printable(value)
        # A spreadsheet would take such a text for a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return "" if value is None else str(value).lower()


def render(document: Json, name: str) -> str:
    rows = [dict(_flat(record)) | {mark: document[mark] for mark in _MARKS} for record in document[name]]
    keys = [*dict.fromkeys(key for row in rows for key in row if key not in _MARKS), *_MARKS]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(keys)
    writer.writerows([_cell(row.get(key)) for key in keys] for row in rows)
    return out.getvalue()
