"""How much of a span a history knows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from poolwatch.core.words import counted, duration, timestamp

_Found = TypeVar("_Found")
_MOST_GAPS = 5


def uncovered(spans: Iterable[tuple[float, float]], since: float, until: float) -> tuple[tuple[float, float], ...]:
    gaps, reached = [], since
    for start, end in [*sorted(each for each in spans if each[0] <= until), (until, until)]:
        if start - reached >= 1:
            gaps.append((reached, start))
        reached = max(reached, end)
    return tuple(gaps)


class Coverage(Struct, frozen=True, kw_only=True):
    since: float
    until: float
    now: float
    # The last moment at which anything was watching.
    known_until: float
    gaps: tuple[tuple[float, float], ...] = ()
    # What nothing watched, and a Prometheus has told of.
    filled: tuple[tuple[float, float], ...] = ()
    watched_at_the_end: bool = True
    # The kinds of holder that a recorder could not read in full.
    unread: tuple[str, ...] = ()
    # What the size cap has dropped.
    capped: str | None = None
    # Since when anything is recorded, and since when faults are.
    first: float | None = None
    tracked: float | None = None
    # True for a saved file, which is all gap and says so itself.
    one_moment: bool = False

    def about_gaps(self, clock: Callable[[float], str] = timestamp) -> Iterator[str]:
        if self.one_moment:
            return
        if self.since == self.until and not self.watched_at_the_end:
            yield f"Nothing was watching at {clock(self.until)}: placements may be missing"
        if earlier := self.gaps[:-_MOST_GAPS]:
            length = duration(sum(end - start for start, end in earlier))
            yield f"Nothing was watching for {length} in {counted(len(earlier), 'earlier gap')}"
        for start, end in self.gaps[-_MOST_GAPS:]:
            yield f"Nothing was watching from {clock(start)} to {clock(end)} ({duration(end - start)})"
        for start, end in self.filled[-_MOST_GAPS:]:
            yield f"From {clock(start)} to {clock(end)} comes from Prometheus, to within minutes"
        yield from self.about_losses()

    def about_losses(self) -> Iterator[str]:
        if self.unread:
            yield f"For some of this time the recorder could not read all of: {', '.join(self.unread)}"
        if self.capped:
            yield self.capped

    def about_faults(self) -> Iterator[str]:
        if self.tracked is None:
            yield "No faults are recorded: an earlier release wrote this history, or nodes could not be read"
        elif self.first is not None and max(self.since, self.first) < self.tracked:
            more = ", and before that only what Prometheus has: NotReady nodes, cordons and XIDs" * bool(self.filled)
            yield f"Faults are recorded only since {timestamp(self.tracked)}{more}"


class Covered(Struct, Generic[_Found], frozen=True):
    """An answer from a history, with the coverage of the same view."""

    found: _Found
    coverage: Coverage
