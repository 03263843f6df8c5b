"""Serves a Feed's newest Fleet to Prometheus. The gauges are worked out at each scrape, on the server's thread."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from poolwatch.backends.rpc.addresses import Address
from poolwatch.backends.sources.feed import Feed
from poolwatch.console.exports.prometheus import families, gauge, marked
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet

_Outages = Callable[[Fleet], Mapping[str, Sized] | None]


class _Gauges(Collector):
    def __init__(self, feed: Feed, outages: _Outages) -> None:
        self._feed, self._outages = feed, outages
        self._analyst = Analyst()
        self._one_at_a_time = threading.Lock()

    def collect(self) -> list[Metric]:
        fleet, recorder = self._feed.fleet, self._feed.recorder
        if fleet is None:
            return []
        with self._one_at_a_time:
            analysis = self._analyst.analyse(fleet)
            outages = self._outages(fleet) or {}
        contact, failing = self._feed.contact_at, bool(recorder.problem) if recorder else None
        own = (
            gauge("last_contact_timestamp_seconds", "When the data was last known to be current.", "", {(): contact}),
            gauge("history_failing", "1 while the history cannot be written.", "", {(): failing}),
            gauge("node_outages", "Recent outages of its own.", "node", {(n,): len(o) for n, o in outages.items()}),
        )
        return [*families(replace(fleet, at=self._feed.source.now()), analysis), *marked(own, fleet)]


@contextmanager
def serving(address: Address, feed: Feed, outages: _Outages = lambda fleet: None) -> Iterator[Address]:
    """Yields the address that was bound, which tells the port when 0 was asked for."""
    registry = CollectorRegistry()
    registry.register(_Gauges(feed, outages))
    try:
        server, _ = start_http_server(address.port, address.host, registry)
    except (OSError, UnicodeError) as error:
        raise PoolwatchError(f"Cannot serve metrics on {address}: {getattr(error, 'strerror', error)}") from None
    try:
        yield Address(address.host, server.server_port)
    finally:
        server.shutdown()
        server.server_close()
