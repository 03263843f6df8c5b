"""A gang as one state and a state for each rank, so that a change to one rank stores only that rank."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.backends.storage.formats import bodies, loading, storing
from poolwatch.core.model.fleet import Gang, Rank
from poolwatch.core.model.outcomes import GangState, Holdup

# Between a gang's title and a rank's name in a key. No title has one.
_SEPARATOR = "\n"
_FRAME = Gang(namespace="", kind="", name="", state=GangState.READY, expected=None, ready=0, held=0)
_STORED_FRAME = storing.gang(_FRAME)


class RankBody(bodies.Body, frozen=True):
    rank: bodies.Rank
    waiting_on: tuple[bodies.Holdup, ...] = ()


class Part(NamedTuple):
    rank: Rank
    waiting_on: tuple[Holdup, ...]


def changed_gangs(before: Iterable[Gang], now: Iterable[Gang]) -> Iterator[tuple[Gang | None, Gang | None]]:
    """Each as it was and as it is."""
    if before is not now:
        earlier = {gang.title: gang for gang in before}
        for gang in now:
            if (was := earlier.pop(gang.title, None)) is not gang:
                yield was, gang
        yield from ((was, None) for was in earlier.values())


def gang_states(before: Iterable[Gang], now: Iterable[Gang]) -> Iterator[tuple[str, str, object | None]]:
    for was, gang in changed_gangs(before, now):
        earlier, (parts, rest) = _split(was)[0], _split(gang)
        if gang:
            yield "gang", gang.title, storing.gang(replace(gang, ranks=(), waiting_on=rest))
        elif was:
            yield "gang", was.title, None
        yield from (("rank", key, _stored(part)) for key, part in parts.items() if earlier.get(key) != part)
        yield from (("rank", key, None) for key in earlier.keys() - parts.keys())


def _split(gang: Gang | None) -> tuple[dict[str, Part], tuple[Holdup, ...]]:
    """The ranks by key, and the hold-ups that are about none of their pods."""
    if gang is None:
        return {}, ()
    by_pod: dict[str | None, list[Holdup]] = {}
    for holdup in gang.waiting_on:
        by_pod.setdefault(holdup.pod, []).append(holdup)
    parts, seen = {}, Counter[str]()
    for rank in gang.ranks:
        # Ranks with no pod can share a name.
        key = f"{gang.title}{_SEPARATOR}{rank.name}{_SEPARATOR}{seen[rank.name] or ''}"
        seen[rank.name] += 1
        parts[key] = Part(rank, tuple(by_pod.pop(rank.pod.name, ())) if rank.pod else ())
    return parts, tuple(holdup for holdup in gang.waiting_on if holdup.pod in by_pod)


def _stored(part: Part) -> RankBody:
    body = storing.gang(replace(_FRAME, ranks=(part.rank,), waiting_on=part.waiting_on))
    return RankBody(body.ranks[0], body.waiting_on)


def load_rank(body: RankBody) -> Part:
    gang = loading.gang(replace(_STORED_FRAME, ranks=(body.rank,), waiting_on=body.waiting_on))
    return Part(gang.ranks[0], gang.waiting_on)


def joined(gangs: Mapping[str, Gang], ranks: Mapping[str, Part]) -> tuple[Gang, ...]:
    """Format 1 stored each gang whole, and has no ranks to add."""
    by_gang: dict[str, list[Part]] = {}
    for key, part in ranks.items():
        by_gang.setdefault(key.partition(_SEPARATOR)[0], []).append(part)
    return tuple(_whole(gang, by_gang.get(title, [])) for title, gang in sorted(gangs.items()))


def _whole(gang: Gang, parts: list[Part]) -> Gang:
    if not parts:
        return gang
    parts.sort(key=lambda p: (p.rank.pod is None, p.rank.name.rstrip("0123456789"), len(p.rank.name), p.rank.name))
    holdups = sorted((each for part in parts for each in part.waiting_on), key=lambda each: not each.reason.failing)
    return replace(gang, ranks=tuple(part.rank for part in parts), waiting_on=(*holdups, *gang.waiting_on))
