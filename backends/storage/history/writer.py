"""Brings a history file up to date with a Fleet, one transaction at a time, by what has changed."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from poolwatch.backends.storage.formats import storing
from poolwatch.backends.storage.formats.reports import store_report
from poolwatch.backends.storage.history.database import OPEN_SPAN, open_for_writing, reporting, span_of, stored_format
from poolwatch.backends.storage.history.intervals import Intervals, as_json
from poolwatch.core.model.fleet import Fleet, NodeState, Origin, Placement

# A longer pause between writes is a gap, such as a suspended laptop or a full disk.
LONGEST_PAUSE = 60.0
_SWEEP_EVERY = 300.0
_LOAD_EVERY = 300.0
_EXPIRE_BATCH = 5000
_COLLECT_EVERY = 86400.0
_LIST_KINDS = ("pending", "gang", "quota")
_ALL_KINDS = ("host", "load", "report", "status", *_LIST_KINDS)
_State = tuple[str, str, object | None]


class Writer:
    def __init__(self, path: Path, retention_days: float, longest_pause: float = LONGEST_PAUSE) -> None:
        self._path = path
        self._retention = retention_days * 86400
        self._longest_pause = longest_pause
        self._db = open_for_writing(path)
        self._written: Fleet | None = None
        self._watch: int | None = None
        self._swept_at = 0.0
        self._collected_at = 0.0
        self._loads_at: dict[str, float] = {}
        self._unstored_loads: set[str] = set()

    def close(self) -> None:
        self._db.close()

    def check(self) -> None:
        """Raises if the file cannot be written."""
        with self._transaction():
            self._db.execute("DELETE FROM watches WHERE 0")

    def write(self, fleet: Fleet, released: Sequence[Placement] = (), final: bool = False) -> None:
        """All or nothing: after a failure the same call can be made again."""
        with self._transaction():
            self._write(fleet, released, final)
        self._written = fleet

    def write_releases(self, fleet: Fleet, released: Sequence[Placement]) -> None:
        """For a stale Fleet: what it saw end is known, though nothing else of it is."""
        with self._transaction():
            intervals = Intervals(self._db, cluster_id(self._db, fleet.origin), fleet, 0)
            for placement in released:
                intervals.release(placement)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        watch, swept_at, unstored = self._watch, self._swept_at, set(self._unstored_loads)
        with reporting(self._path, "write"):
            self._db.execute("BEGIN IMMEDIATE")
            try:
                stored_format(self._db, self._path)  # A newer Poolwatch may have migrated it meanwhile.
                yield
                self._db.execute("COMMIT")
            except BaseException:
                self._watch, self._swept_at, self._unstored_loads = watch, swept_at, unstored
                self._loads_at.clear()
                self._db.rollback()
                raise

    def pause(self, last_contact: float) -> None:
        """Ends the watched period at the last contact with the source. Nothing is released."""
        if self._watch is not None:
            with reporting(self._path, "write"):
                self._db.execute(
                    "UPDATE watches SET until = max(since, min(until, ?)), ended = 1 WHERE id = ?",
                    (last_contact, self._watch),
                )
            self._watch = None

    def _write(self, fleet: Fleet, released: Sequence[Placement], final: bool) -> None:
        cluster = cluster_id(self._db, fleet.origin)
        before = self._written
        if before and (fleet.at - before.at > self._longest_pause or before.origin.blind != fleet.origin.blind):
            self._db.execute("UPDATE watches SET ended = 1 WHERE id = ?", (self._watch,))
            self._watch = None
        resumed = self._watch is None
        before = None if resumed else before
        last_watched, fully_watched = self._db.execute(
            "SELECT coalesce(max(until) FILTER (WHERE blind NOT LIKE '%\"Pod\"%' OR namespace = ?), 0),"
            " coalesce(max(until) FILTER (WHERE blind = '[]' AND NOT ended), 0) FROM watches WHERE cluster = ?",
            (fleet.origin.namespace, cluster),
        ).fetchone()

        intervals = Intervals(self._db, cluster, fleet, last_watched)
        for placement in released:
            if (placement.released_at or 0) > fleet.at - self._retention:
                intervals.release(placement)
        # A sweep also undoes what a recorder that lagged behind wrote just before it stopped.
        sweeping = resumed or fleet.at - self._swept_at > _SWEEP_EVERY
        states = [
            *self._node_states(before, fleet, intervals),
            *self._loads(fleet, everything=resumed or final),
            *_list_states(None if sweeping else before, fleet),
        ]
        # A partial view must not overwrite what a full one is recording.
        if not fleet.origin.blind or fleet.at - fully_watched > self._longest_pause:
            self._store(cluster, fleet.at, states, _ALL_KINDS if resumed else _LIST_KINDS if sweeping else ())
            self._db.executemany(
                "INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(cluster, int(fleet.at) // 60 * 60, p.name, p.unit, p.total, p.held, p.free) for p in fleet.pools],
            )
        if sweeping:
            live = {placement.key for placement in fleet.placements()}
            intervals.release_missing(live, None if resumed else fleet.at - _SWEEP_EVERY / 2)
            # While a backlog of old rows remains, the next write takes another batch.
            self._swept_at = (
                fleet.at if self._expire(cluster, fleet.at - self._retention) or resumed else self._swept_at
            )

        if resumed:
            self._watch = self._db.execute(
                "INSERT INTO watches (cluster, since, until, ended, blind, namespace) VALUES (?, ?, ?, 0, ?, ?)",
                (cluster, fleet.at, fleet.at, as_json(fleet.origin.blind), fleet.origin.namespace),
            ).lastrowid
        self._db.execute(
            "UPDATE watches SET until = max(until, ?), ended = ? WHERE id = ?", (fleet.at, final, self._watch)
        )

    def _node_states(self, before: Fleet | None, fleet: Fleet, intervals: Intervals) -> Iterator[_State]:
        earlier = before.nodes if before else {}
        for name, state in fleet.nodes.items():
            if (was := earlier.get(name)) is not state:
                yield from self._node(was, state, intervals)
        for name in earlier.keys() - fleet.nodes.keys():
            self._loads_at.pop(name, None)
            self._unstored_loads.discard(name)
            yield from ((kind, name, None) for kind in ("host", "load", "report"))
            yield from (("status", placement.key, None) for placement in earlier[name].placements)

    def _node(self, was: NodeState | None, state: NodeState, intervals: Intervals) -> Iterator[_State]:
        if was is None or was.host != state.host:
            yield "host", state.name, storing.host(state.host)
        if was is None or was.report != state.report:
            report = state.report and replace(store_report(state.report), reported_at=None)
            yield "report", state.name, report
        if was is None or was.load != state.load:
            self._unstored_loads.add(state.name)
        earlier = {placement.key: placement for placement in was.placements} if was else {}
        for placement in state.placements:
            known = earlier.pop(placement.key, None)
            if known != placement:
                usual = intervals.hold(placement) == placement.movability.pin and placement.trouble is None
                # A claim with no pod can turn stale and back, which its one row cannot tell.
                usual = usual and not placement.workload.startswith("ResourceClaim/")
                if known or not usual:
                    yield "status", placement.key, None if usual else storing.status(placement)
        yield from (("status", key, None) for key in earlier)

    def _loads(self, fleet: Fleet, everything: bool) -> Iterator[_State]:
        """Pods with no GPU come and go far more often than anything else, and matter only to verdicts."""
        for name in [*self._unstored_loads]:
            if everything or fleet.at - self._loads_at.get(name, 0) > _LOAD_EVERY:
                self._unstored_loads.remove(name)
                if name in fleet.nodes:
                    self._loads_at[name] = fleet.at
                    yield "load", name, fleet.nodes[name].load or None

    def _store(self, cluster: int, at: float, states: list[_State], whole_kinds: Sequence[str]) -> None:
        """Of `whole_kinds`, whatever is not among `states` has ended."""
        db = self._db
        if whole_kinds:
            named = {(kind, key) for kind, key, _ in states}
            still_open = db.execute("SELECT kind, key FROM states WHERE cluster = ? AND until IS NULL", (cluster,))
            states += [
                (kind, key, None) for kind, key in still_open if kind in whole_kinds and (kind, key) not in named
            ]
        for kind, key, value in states:
            body = None if value is None else as_json(value)
            row = db.execute(
                "SELECT id, since, body = ? FROM states WHERE cluster = ? AND kind = ? AND key = ? AND until IS NULL",
                (body, cluster, kind, key),
            ).fetchone()
            if row and row[2]:
                continue
            since = max(at, row[1]) if row else at
            if row:
                db.execute(
                    "UPDATE states SET until = ?, span = ? WHERE id = ?", (since, span_of(row[1], since), row[0])
                )
            if body is not None:
                db.execute(
                    "INSERT INTO states (cluster, kind, key, since, span, body) VALUES (?, ?, ?, ?, ?, ?)",
                    (cluster, kind, key, since, OPEN_SPAN, body),
                )

    def _expire(self, cluster: int, cutoff: float) -> bool:
        """Returns whether all that is too old has gone. A live placement has no release, and so stays."""
        db = self._db
        old = "SELECT id FROM placements WHERE cluster = ? AND released_at < ? LIMIT ?"
        rows = db.execute(old, (cluster, cutoff, _EXPIRE_BATCH)).fetchall()
        db.executemany("DELETE FROM placement_gpus WHERE placement = ?", rows)
        db.executemany("DELETE FROM placements WHERE id = ?", rows)
        if rows and cutoff - self._collected_at > _COLLECT_EVERY:
            # The newest stays, so that no ID is used twice: readers keep these by ID.
            db.execute(
                "DELETE FROM mobilities WHERE id < (SELECT max(id) FROM mobilities)"
                " AND id NOT IN (SELECT mobility FROM placements WHERE mobility IS NOT NULL)"
            )
            self._collected_at = cutoff
        spans = ", ".join(map(str, range(OPEN_SPAN)))
        states = db.execute(
            "DELETE FROM states WHERE id IN (SELECT id FROM states"
            f" WHERE cluster = ? AND span IN ({spans}) AND since < ? AND until < ? LIMIT ?)",
            (cluster, cutoff, cutoff, _EXPIRE_BATCH),
        ).rowcount
        db.execute("DELETE FROM samples WHERE cluster = ? AND at < ?", (cluster, cutoff))
        db.execute("DELETE FROM watches WHERE cluster = ? AND until < ?", (cluster, cutoff))
        # What came before the cutoff is no longer whole, so it must read as a gap.
        db.execute("UPDATE watches SET since = ? WHERE cluster = ? AND since < ?", (cutoff, cluster, cutoff))
        return max(len(rows), states) < _EXPIRE_BATCH


def cluster_id(db: sqlite3.Connection, origin: Origin) -> int:
    """A cluster is known by its kube-system UID where that can be read, and else by its address."""
    found = db.execute(
        "SELECT id, uid, name, server FROM clusters"
        " WHERE uid = :uid OR (server = :server AND (uid IS NULL OR :uid IS NULL)) ORDER BY uid = :uid DESC, id DESC",
        {"uid": origin.cluster_uid, "server": origin.server or origin.name},
    ).fetchone()
    if found is None:
        row = (origin.name, origin.server or origin.name, origin.cluster_uid)
        return db.execute("INSERT INTO clusters (name, server, uid) VALUES (?, ?, ?)", row).lastrowid or 0
    if found[1] is None and origin.cluster_uid:
        db.execute("UPDATE clusters SET uid = ? WHERE id = ?", (origin.cluster_uid, found[0]))
    return int(found[0])


def _list_states(before: Fleet | None, fleet: Fleet) -> Iterator[_State]:
    earlier = before or Fleet(at=0, origin=fleet.origin)
    yield from _changed("pending", earlier.pending, fleet.pending, lambda w: w.pod.uid, storing.waiting)
    yield from _changed("gang", earlier.gangs, fleet.gangs, lambda gang: gang.title, storing.gang)
    yield from _changed(
        "quota",
        earlier.quotas,
        fleet.quotas,
        lambda q: f"{q.namespace}/{q.name}/{q.resource}/{q.flavor}",
        storing.quota,
    )


def _changed(
    kind: str, before: Iterable[Any], now: Iterable[Any], key: Callable[[Any], str], stored: Callable[[Any], object]
) -> Iterator[_State]:
    if before is not now:
        earlier, current = ({id(value): value for value in values} for values in (before, now))
        gone = {key(value) for number, value in earlier.items() if number not in current}
        fresh = {key(value): value for number, value in current.items() if number not in earlier}
        yield from ((kind, name, stored(value)) for name, value in fresh.items())
        yield from ((kind, name, None) for name in gone - fresh.keys())
