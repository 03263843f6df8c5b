"""Keeps a clock that jumps from erasing the past, or from hiding the present."""

import sqlite3

from poolwatch.backends.storage.history.database import OPEN_SPAN, span_of

# Less than this is skew between recorders, or the last Fleet before contact was lost.
LEAST_JUMP = 120.0
# A date is believed once this much has been watched within a day of it.
_BELIEVED_AFTER = 3600.0
_DAY = 86400.0


def believed_time(db: sqlite3.Connection, cluster: int, now: float) -> float:
    """The latest time that retention may count from."""
    needed, reached = _BELIEVED_AFTER, now
    watches = "SELECT since, until FROM watches WHERE cluster = ? AND since <= ? ORDER BY until DESC"
    for since, until in db.execute(watches, (cluster, now)).fetchall():
        length = max(0.0, min(until, reached) - since)
        if length >= needed:
            return min(now, since + length - needed + _DAY)
        needed, reached = needed - length, min(reached, since)
    return min(now, reached + _DAY)


def undo_leap(db: sqlite3.Connection, cluster: int, now: float) -> None:
    """Moves to the present what was written while the clock was briefly ahead.

    It may instead be the present that is wrong. So this is done only if little lies ahead, and it would all fit in
    the time that has passed since the last watch before it.
    """
    values = {"cluster": cluster, "now": now, "ahead": now + LEAST_JUMP}
    length, values["last"] = db.execute(
        "SELECT max(until) FILTER (WHERE since > :ahead) - min(since) FILTER (WHERE since > :ahead),"
        " max(until) FILTER (WHERE since <= :ahead) FROM watches WHERE cluster = :cluster",
        values,
    ).fetchone()
    last = values["last"]
    if length is None or last is None or last > now + LEAST_JUMP:
        return
    if length > min(_BELIEVED_AFTER, now - last + LEAST_JUMP):
        return
    db.create_function("span_of", 2, span_of)
    # Each has a start, an end or none, and what else follows from moving them.
    for table, start, end, more in (
        ("states", "since", "until", f", span = iif(until IS NULL, {OPEN_SPAN}, span_of(min(since, :now), :now))"),
        ("spells", "since", "until", ""),
        ("stalls", "since", "until", ""),
        (
            "faults",
            "started_at",
            "ended_at",
            ", started_approximate = started_approximate OR started_at > :ahead"
            ", ended_after = iif(ended_at IS NULL, NULL, min(:now, max(started_at, :last)))",
        ),
        (
            "placements",
            "placed_at",
            "released_at",
            f", span = iif(released_at IS NULL, {OPEN_SPAN}, span_of(min(placed_at, :now), :now))"
            ", released_after = iif(released_at IS NULL, NULL, min(:now, max(placed_at, :last)))",
        ),
    ):
        db.execute(
            f"UPDATE {table} SET {start} = min({start}, :now), {end} = min({end}, :now){more}"
            f" WHERE cluster = :cluster AND coalesce({end}, {start}) > :ahead",
            values,
        )
    for statement in (
        "UPDATE placements SET seen_at = :now WHERE cluster = :cluster AND released_at IS NULL AND seen_at > :ahead",
        "UPDATE marks SET at = :now WHERE cluster = :cluster AND at > :ahead",
        "DELETE FROM samples WHERE cluster = :cluster AND at > :ahead",
        "DELETE FROM watches WHERE cluster = :cluster AND since > :ahead",
    ):
        db.execute(statement, values)
