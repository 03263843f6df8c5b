"""Serves a Feed's newest Fleet to Prometheus. The gauges are worked out at each scrape, on the server's thread."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric

from poolwatch.backends.rpc.addresses import Address
from poolwatch.backends.sources.feed import Feed
from poolwatch.console.exports.prometheus import Collected, families, gauge, marked, trust
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.words import printable

_Outages = Callable[[Fleet], Mapping[str, Sized] | None]


class Gauges:
    """Of one cluster."""

    def __init__(self, outages: _Outages) -> None:
        self._outages = outages
        self._analyst = Analyst()
        self._one_at_a_time = threading.Lock()

    def of(self, feed: Feed | None) -> list[Metric]:
        if feed is None or (fleet := feed.fleet) is None:
            return [*trust(stale=True, complete=False)]
        with self._one_at_a_time:
            analysis = self._analyst.analyse(fleet)
            outages = self._outages(fleet) or {}
        contact, failing = feed.contact_at, bool(feed.recorder.problem) if feed.recorder else None
        own = (
            gauge("last_contact_timestamp_seconds", "When the data was last known to be current.", "", {(): contact}),
            gauge("history_failing", "1 while the history cannot be written.", "", {(): failing}),
            gauge("node_outages", "Recent outages of its own.", "node", {(n,): len(o) for n, o in outages.items()}),
        )
        return [*families(replace(fleet, at=feed.source.now()), analysis), *marked(own, fleet)]


def labelled(by_context: Mapping[str | None, Iterable[Metric]]) -> list[Metric]:
    """Each family once, as Prometheus demands. Where a cluster has a context, its series have that label."""
    merged: dict[str, Metric] = {}
    for context, metrics in by_context.items():
        for metric in metrics:
            for sample in metric.samples if context else ():
                sample.labels["context"] = printable(context or "")
            if merged.setdefault(metric.name, metric) is not metric:
                merged[metric.name].samples += metric.samples
    return [*merged.values()]


@contextmanager
def serving(address: Address, collect: Callable[[], Iterable[Metric]]) -> Iterator[Address]:
    """Yields the address that was bound, which tells the port when 0 was asked for."""
    registry = CollectorRegistry()
    registry.register(Collected(collect))
    try:
        server, _ = start_http_server(address.port, address.host, registry)
    except (OSError, UnicodeError) as error:
        raise PoolwatchError(f"Cannot serve metrics on {address}: {getattr(error, 'strerror', error)}") from None
    try:
        yield Address(address.host, server.server_port)
    finally:
        server.shutdown()
        server.server_close()
