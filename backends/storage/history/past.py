"""All that the History view shows of one span."""

from poolwatch.backends.storage.history.faults import failure_order, faults_in, with_holders
from poolwatch.backends.storage.history.intervals import as_json
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.core.accounting.activity import Spell
from poolwatch.core.accounting.past import Past
from poolwatch.core.model.window import Window

_MOST_FAULTS = 1000


def past(history: HistoryReader, cluster: int, since: float, until: float, text: str, most: int) -> Past:
    window, words = history.window(cluster, since, until, text, most), text.lower().split()
    faults = with_holders(history, cluster, faults_in(history, cluster, since, until)[-_MOST_FAULTS:])
    named = (
        (fault, " ".join((fault.node, fault.gpu or "", fault.kind, fault.text, *(p.holder for p in fault.holders))))
        for fault in faults
    )
    return Past(
        window,
        faults=faults,
        matching=[fault for fault, names in named if all(word in names.lower() for word in words)],
        spells=_spells(history, cluster, window),
        failure_order=failure_order(history, cluster, window.placements),
    )


def _spells(history: HistoryReader, cluster: int, window: Window) -> dict[object, list[Spell]]:
    spells: dict[object, list[Spell]] = {}
    with history.reading() as db:
        if history.format > 1:
            rows = db.execute(
                "SELECT p.key, placed_at, max(since, placed_at),"
                " min(coalesce(until, :end), coalesce(released_at, :end)),"
                " measured, idle FROM json_each(:keys) CROSS JOIN placements p INDEXED BY placements_by_key"
                " ON p.cluster = :cluster AND p.key = value CROSS JOIN spells ON placement = p.id",
                {"keys": as_json({p.key for p in window.placements}), "cluster": cluster, "end": window.until},
            )
            for key, placed_at, since, until, measured, idle in rows:
                if until > since:
                    spells.setdefault((key, placed_at), []).append(Spell(since, until, measured, idle))
    return spells
