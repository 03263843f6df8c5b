"""All that the History view shows of one span."""

from collections.abc import Sequence

from poolwatch.backends.storage.history.faults import failure_order, faults_in, with_holders
from poolwatch.backends.storage.history.intervals import as_json
from poolwatch.backends.storage.history.reader import HistoryReader, question
from poolwatch.core.accounting.activity import Spell
from poolwatch.core.accounting.past import Past
from poolwatch.core.model.window import Window

_MOST_FAULTS = 1000


def past(history: HistoryReader, cluster: int, since: float, until: float, text: str, most: int) -> Past:
    """`text` narrows the placements. Which faults match is left to the caller."""
    window = history.window(cluster, since, until, text, most)
    faults = with_holders(history, cluster, faults_in(history, cluster, since, until)[-_MOST_FAULTS:])
    return Past(
        window,
        faults=faults,
        spells=_spells(history, cluster, window),
        failure_order=failure_order(history, cluster, window.placements),
    )


def _spells(history: HistoryReader, cluster: int, window: Window) -> dict[object, list[Spell]]:
    spells: dict[object, list[Spell]] = {}
    keys = sorted({placement.key for placement in window.placements})
    for key, placed_at, *spell in spells_of(history, cluster, keys, window.until):
        spells.setdefault((key, placed_at), []).append(Spell(*spell))
    return spells


@question
def spells_of(
    history: HistoryReader, cluster: int, keys: Sequence[str], until: float
) -> list[tuple[str, float, float, float, float, float]]:
    """Each is a placement's key and start, and then the fields of a Spell."""
    with history.reading() as db:
        if history.format < 2:
            return []
        rows = db.execute(
            "SELECT p.key, placed_at, max(since, placed_at), min(coalesce(until, :end), coalesce(released_at, :end)),"
            " measured, idle FROM json_each(:keys) CROSS JOIN placements p INDEXED BY placements_by_key"
            " ON p.cluster = :cluster AND p.key = value CROSS JOIN spells ON placement = p.id",
            {"keys": as_json(keys), "cluster": cluster, "end": until},
        )
        return [row for row in rows if row[3] > row[2]]
