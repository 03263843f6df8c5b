"""Writes history on a thread of its own, so that a slow or broken file delays nothing."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from poolwatch.backends.history.database import HistoryError
from poolwatch.backends.history.writer import Writer
from poolwatch.core.fleet import Fleet, Placement

logger = logging.getLogger(__name__)

_MOST_QUEUED = 100_000
_HEARTBEAT = 10.0
_BETWEEN_WRITES = 0.5
_RETRY = 2.0
_LONGEST_CLOSE = 20.0


class Recorder:
    """Only the newest Fleet is kept for writing. Releases queue up, each with its whole placement.

    `earlier` writes what should precede the first Fleet. `problem` is set for as long as writes fail.
    """

    def __init__(
        self,
        path: Path,
        retention_days: float,
        now: Callable[[], float] = time.time,
        earlier: Callable[[Path], None] | None = None,
        most_queued: int = _MOST_QUEUED,
    ) -> None:
        self.path = path
        self.problem: str | None = None
        self.writes = 0
        self._retention_days = retention_days
        self._now = now
        self._earlier = earlier
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._fleet: Fleet | None = None
        self._lost_contact: float | None = None
        self._live = False
        self._released: deque[Placement] = deque(maxlen=most_queued)
        self._dropped = 0
        self._writer: Writer | None = None
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)

    @property
    def warnings(self) -> tuple[str, ...]:
        dropped = f"{self._dropped:,} released placements were not recorded: the queue of writes was full"
        return tuple(filter(None, (self.problem, dropped if self._dropped else None)))

    def observe(self, fleet: Fleet, released: Sequence[Placement], last_contact: float | None) -> None:
        with self._lock:
            self._queue(released)
            was_live, self._live = self._live, not fleet.origin.stale and not fleet.origin.loading
            if self._live:
                self._fleet = fleet
            elif was_live:
                self._lost_contact = last_contact or fleet.at
            if self._live and self._thread.ident is None:
                self._thread.start()
        self._wake.set()

    def close(self) -> None:
        """Writes what is pending."""
        self._closing.set()
        self._wake.set()
        if self._thread.ident is not None:
            self._thread.join(_LONGEST_CLOSE)

    def _queue(self, released: Iterable[Placement]) -> None:
        for placement in released:
            self._dropped += len(self._released) == self._released.maxlen
            self._released.append(placement)

    def _run(self) -> None:
        if self._earlier:
            self._earlier(self.path)
        while True:
            # The first screen is being drawn when the first Fleet comes, so that write waits too.
            final = self._closing.wait(_RETRY if self.problem else _BETWEEN_WRITES)
            self._wake.clear()
            self._flush(final)
            if final:
                break
            if not self.problem:
                self._wake.wait(_HEARTBEAT)
        if self._writer:
            self._writer.close()

    def _flush(self, final: bool) -> None:
        with self._lock:
            fleet, live, lost_contact, released = self._fleet, self._live, self._lost_contact, list(self._released)
            self._released.clear()
        assert fleet is not None
        try:
            self._writer = self._writer or Writer(self.path, self._retention_days)
            if lost_contact is not None and live:
                self._writer.pause(lost_contact)
            if live or lost_contact is not None:
                # A Fleet that has not been replaced still holds, unless this process was not running.
                fresh = live and self._now() - fleet.at < 6 * _HEARTBEAT
                self._writer.write(replace(fleet, at=max(fleet.at, self._now())) if fresh else fleet, released, final)
                released = []
            if lost_contact is not None and not live:
                self._writer.pause(lost_contact)
            with self._lock:
                self._lost_contact = None if self._lost_contact == lost_contact else self._lost_contact
            self.problem = None
            self.writes += 1
        except HistoryError as error:
            if str(error) != self.problem:
                logger.warning("%s", error)
            self.problem = str(error)
            if self._writer and "locked" not in self.problem:
                self._writer.close()  # The file may be replaced, or its permissions mended.
                self._writer = None
        with self._lock:
            newer, self._released = self._released, deque(released, self._released.maxlen)
            self._queue(newer)
