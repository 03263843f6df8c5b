"""Adds the nodes that keep failing to a moment's problems, from the history."""

import math
import time
from contextlib import closing, suppress

from msgspec.structs import replace

from poolwatch.backends.storage.history.database import HistoryError
from poolwatch.backends.storage.history.faults import faults_in
from poolwatch.backends.storage.history.reader import HistoryReader
from poolwatch.console.flags.options import Options
from poolwatch.console.moment import Moment
from poolwatch.console.opening import history_path, open_source
from poolwatch.console.recorder_link import RecorderLink
from poolwatch.console.shared_history import shared_history
from poolwatch.core.diagnosis.problems import Likeness, Problem
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.outages import FaultSpan, Outage, own_outages
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.words import age, counted

_REREAD = 30.0


class Offenders:
    """For one thread at a time. It reads the history now and then. In a console it never waits for a recorder."""

    def __init__(self, options: Options, link: RecorderLink | None = None) -> None:
        self._path = history_path(options) if options.is_cluster or options.local else None
        self._options, self._link = options, link
        self._rule = options.settings.history
        self._faults: list[FaultSpan] | None = None
        self._read_at = -math.inf

    def outages(self, fleet: Fleet) -> dict[str, list[Outage]] | None:
        """By node, those that count against it. None if there is no history to ask."""
        if self._link and (shared := self._link.faults) is not None:
            self._faults, self._read_at = shared, -math.inf
        elif time.monotonic() - self._read_at >= _REREAD:
            self._faults = self._read(fleet)
            self._read_at = -math.inf if self._faults is None else time.monotonic()
        if self._faults is None:
            return None
        found = own_outages(self._faults, fleet.at, self._rule.repeat_days)
        return {node: outages for node, outages in found.items() if node in fleet.nodes}

    def _read(self, fleet: Fleet) -> list[FaultSpan] | None:
        if self._path is None:
            return None
        if self._options.asks_a_recorder and not self._link:
            with suppress(PoolwatchError), shared_history(self._options, open_source) as shared:
                if shared and (cluster := shared.history.cluster_of(fleet.origin) or shared.cluster):
                    return faults_in(shared.history, cluster.id, None, None)
        try:
            with closing(HistoryReader(self._path)) as history:
                cluster = history.cluster_of(fleet.origin)
                return faults_in(history, cluster.id, None, None) if cluster else None
        except HistoryError:
            return None  # The recorder, the History view and `doctor` each say what is wrong with the file.

    def added_to(self, moment: Moment) -> Moment:
        fleet, found = moment.fleet, [*moment.problems]
        for node, outages in (self.outages(fleet) or {}).items():
            if len(outages) >= self._rule.repeat_outages:
                often = f"{counted(len(outages), 'outage')} in {self._rule.repeat_days:g} days"
                text = f"{node} keeps failing: {often}, the last {age(outages[-1].start, fleet.at)} ago"
                gpus = sum(offer.total for offer in fleet.nodes[node].offers)
                alike = Likeness("node", "failing again and again", node)
                found.append(Problem(gpus, text, "node", node, "repeats", likeness=alike))
        return replace(moment, problems=sorted(found, key=lambda problem: -problem.gpus))
