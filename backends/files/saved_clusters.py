"""Which clusters a file of Poolwatch's own holds: one snapshot, or what `snapshot --contexts` wrote."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from poolwatch.backends.files.limits import Refused
from poolwatch.backends.files.reading import utf8_chunks
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import near_names, printable

_HEAD = 4096
_SET = re.compile(rb'\s*\{\s*"clusters"\s*:\s*\[\s*\{\s*"(context|snapshot|error)"\s*:')
# As it is written, or with its keys sorted or reversed.
_SNAPSHOT = re.compile(rb'\s*\{\s*"(schema|at|detail)"\s*:')
_SOURCE = re.compile(rb'"source"\s*:\s*("cluster:(?:[^"\\]|\\.)+")')


class _Snapshot(Struct):
    detail: Raw = Raw()


class _Entry(Struct):
    context: str
    snapshot: _Snapshot | None = None
    error: str | None = None


class _Set(Struct):
    clusters: list[_Entry]


def _head(path: str) -> bytes:
    """Nothing for a pipe, which can be read only once, or for a file whose fault its reader will name."""
    with suppress(OSError, ValueError, Refused):
        if path != "-" and Path(path).is_file():
            with Path(path).open("rb") as file:
                return next(utf8_chunks(file), b"")[:_HEAD]
    return b""


def is_set(path: str) -> bool:
    return bool(_SET.match(_head(path)))


def are_several(paths: tuple[str, ...]) -> bool:
    """Other files that are given together are parts of one cluster."""
    return any(map(is_set, paths)) or (len(set(paths)) > 1 and all(_SNAPSHOT.match(_head(path)) for path in paths))


def _entries(path: str) -> list[_Entry]:
    try:
        with Path(path).open("rb") as file:
            return msgspec.json.decode(b"".join(utf8_chunks(file)), type=_Set).clusters
    except (OSError, ValueError, RecursionError, Refused, msgspec.DecodeError) as error:
        raise PoolwatchError(printable(f"Cannot read {path}: it is a damaged snapshot of clusters ({error})")) from None


def contexts_in(path: str) -> list[str]:
    """Empty for a file that does not say which context it was saved from."""
    if is_set(path):
        return [entry.context for entry in _entries(path)]
    head = _head(path)
    with suppress(ValueError, msgspec.DecodeError):
        if _SNAPSHOT.match(head) and (source := _SOURCE.search(head)):
            return [msgspec.json.decode(source[1], type=str).removeprefix("cluster:")]
    return []


def detail_of(path: str, context: str | None) -> bytes:
    entries = {entry.context: entry for entry in _entries(path)}
    if context not in entries:
        raise PoolwatchError(
            printable(f"{path} has no cluster named {context!r}. {near_names(context or '', entries)}")
        )
    entry = entries[context]
    if entry.snapshot is None:
        raise PoolwatchError(printable(f"It could not be read when {path} was saved: {entry.error}"))
    if not bytes(entry.snapshot.detail):
        raise PoolwatchError(f"{printable(path)} has no `detail`, which is written only with no --view or -n")
    return bytes(entry.snapshot.detail)
