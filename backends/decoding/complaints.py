"""What msgspec tells only in the text of its errors. tests/test_library_internals.py fails when that changes."""

import re

_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_MALFORMED = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")


def first_value_ends_at(error: Exception) -> int | None:
    """msgspec has no call that reads just one value, but its complaint says where the first one ends."""
    found = _TRAILING.search(str(error))
    return int(found[1]) - 1 if found else None


def is_cut_short(error: Exception) -> bool:
    return "truncated" in str(error)


def cause_and_offset(error: Exception | None) -> tuple[str, int]:
    found = _MALFORMED.search(str(error))
    return (found[1], int(found[2])) if found else ("unexpected character", 0)


def in_toml_terms(error: Exception) -> str:
    what, _, where = str(error).partition(" - at `$.")
    what = what.replace(" | null`", "`").replace("`object`", "a table").replace("Object missing", "Missing")
    return f"{where.removesuffix('`')}: {what}" if where else what
