"""The tables, and the migrations that lead to them. A released migration is never edited: add another."""

import sqlite3

from sqlite_utils import Database, Migrations

from poolwatch.backends.storage.history.database import APPLICATION_ID, FORMAT

_migrations = Migrations("poolwatch")


@_migrations()
def format_1(db: Database) -> None:
    db.table("clusters").create(
        {"id": int, "name": str, "server": str, "uid": str}, pk="id", not_null={"name", "server"}
    )
    db.table("mobilities").create({"id": int, "body": str}, pk="id", not_null={"body"})
    db.table("mobilities").create_index(["body"], unique=True)

    placements = db.table("placements")
    placements.create(
        {
            "id": int,
            "cluster": int,
            "key": str,
            "namespace": str,
            "pod": str,
            "workload": str,
            "runs": str,
            "node": str,
            "pool": str,
            "unit": str,
            "resource": str,
            "count": int,
            "gpus": str,
            "identity_source": str,
            "devices": str,
            "placed_at": float,
            "placed_approximate": int,
            "epoch": float,
            "released_at": float,
            "released_after": float,
            "end_reason": str,
            "stale": int,
            "mobility": int,
            "span": int,
            "seen_at": float,
            "version": int,
        },
        pk="id",
        not_null={"cluster", "key", "namespace", "workload", "node", "count", "placed_at", "span"},
        foreign_keys=[("cluster", "clusters", "id"), ("mobility", "mobilities", "id")],
    )
    placements.create_index(["cluster", "key"], "placements_by_key")
    placements.create_index(["cluster", "span", "placed_at", "released_at"], "placements_by_span")
    placements.create_index(["cluster", "released_at"], "placements_by_release")
    placements.create_index(["node", "placed_at"], "placements_by_node")

    db.table("placement_gpus").create(
        {"placement": int, "gpu": str}, pk=("placement", "gpu"), foreign_keys=[("placement", "placements", "id")]
    )
    db.execute("CREATE INDEX placement_gpus_by_gpu ON placement_gpus (gpu COLLATE NOCASE, placement)")

    states = db.table("states")
    states.create(
        {"id": int, "cluster": int, "kind": str, "key": str, "since": float, "until": float, "span": int, "body": str},
        pk="id",
        not_null={"cluster", "kind", "key", "since", "span", "body"},
    )
    states.create_index(["cluster", "span", "since", "until"], "states_by_span")
    db.execute("CREATE UNIQUE INDEX states_open ON states (cluster, kind, key) WHERE until IS NULL")

    db.table("watches").create(
        {"id": int, "cluster": int, "since": float, "until": float, "ended": int, "blind": str, "namespace": str},
        pk="id",
        not_null={"cluster", "since", "until"},
    )
    db.table("samples").create(
        {"cluster": int, "at": int, "pool": str, "unit": str, "total": int, "held": int, "free": int},
        pk=("cluster", "at", "pool"),
    )


def migrate(connection: sqlite3.Connection) -> None:
    # One write lock around it all, because several recorders can start at once.
    connection.execute("BEGIN IMMEDIATE")
    try:
        _migrations.apply(Database(connection, execute_plugins=False))
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")
        connection.execute("COMMIT")
    except BaseException:
        connection.rollback()
        raise
