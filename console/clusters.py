"""Several clusters at once. They fail apart: one that is slow, down or forbidden holds up no other."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from poolwatch.console.flags.options import Options
from poolwatch.console.opening import load, open_source, read_fleet
from poolwatch.console.output import SIMULATED, tell, warnings_of
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Origin
from poolwatch.core.words import near_names

_PATIENCE = 120


class Member(NamedTuple):
    """One of several clusters, with the options that select it alone."""

    context: str
    options: Options


class Reading(NamedTuple):
    """Of one member. It has either a fleet or an error."""

    context: str
    options: Options
    fleet: Fleet | None = None
    error: str | None = None


def _saved(options: Options) -> list[Member]:
    """A file goes by the context that it was saved from, or else by its name."""
    from poolwatch.backends.files.saved_clusters import contexts_in

    found = [(path, context) for path in dict.fromkeys(options.files) for context in contexts_in(path) or [""]]
    short = [context or Path(path).name for path, context in found]
    return [
        Member(
            name if short.count(name) == 1 else f"{context}@{path}".lstrip("@"),
            replace(options, files=(path,), context=context or None, contexts=None),
        )
        for name, (path, context) in zip(short, found, strict=True)
    ]


def _known(options: Options) -> list[Member]:
    if options.files:
        return _saved(options)
    if options.demo:
        from poolwatch.backends.demo.neighbours import CLUSTERS

        names = [*CLUSTERS]
    else:
        from poolwatch.backends.kube.kubeconfig import list_contexts

        names = list_contexts(options.kubeconfig)
    return [Member(name, replace(options, context=name, contexts=None)) for name in names]


def members(options: Options) -> list[Member]:
    """Those that `--contexts` or `--context` names, in its order."""
    known = {member.context: member for member in _known(options)}
    asked = options.context or options.contexts or ""
    if options.contexts == "all" and not options.context:
        names = [*known]
    else:
        names = [asked] if asked in known else [name.strip() for name in asked.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise PoolwatchError(f"There is no context named {unknown[0]!r}. {near_names(unknown[0], known)}")
    if not names:
        raise PoolwatchError("The kubeconfig has no context")
    return [known[name] for name in dict.fromkeys(names)]


def retry_pauses() -> Iterator[float]:
    """The seconds to wait after each try at a cluster that cannot be read."""
    return chain((1, 2, 4, 8, 15), repeat(30))


def _same_cluster(one: Origin, other: Origin) -> bool:
    # One address can stand for many clusters, behind a proxy that tells them apart by the credential.
    if one.cluster_uid and other.cluster_uid:
        return one.cluster_uid == other.cluster_uid
    return one.server is not None and one.server == other.server


def twins(origins: Mapping[str, Origin]) -> dict[str, str]:
    """Each context that repeats a cluster, with the one that counts for it: the first of those that see the most."""
    kept: list[str] = []
    found = {}
    for context in sorted(origins, key=lambda name: (bool(origins[name].outage), len(origins[name].blind))):
        if first := next((name for name in kept if _same_cluster(origins[name], origins[context])), None):
            found[context] = first
        else:
            kept.append(context)
    return found


def twin_fleets(fleets: Mapping[str, Fleet]) -> dict[str, str]:
    """Of two files of one cluster, the newer counts."""
    order = sorted(fleets, key=lambda name: -fleets[name].at if fleets[name].origin.kind == "file" else 0)
    return twins({name: fleets[name].origin for name in order})


async def _read(member: Member, at: float | None) -> Reading:
    try:
        async with asyncio.timeout(_PATIENCE):
            if at is not None and not member.options.files:
                return Reading(*member, await asyncio.to_thread(read_fleet, member.options, at))
            return Reading(*member, await load(member.options, open_source(member.options, at=at, once=True)))
    except TimeoutError:
        return Reading(*member, error=f"It has not been read in {_PATIENCE} s")
    except PoolwatchError as error:
        return Reading(*member, error=str(error))


def read_clusters(options: Options, at: float | None = None) -> list[Reading]:
    """Without twins, which are told of."""

    async def read_all() -> list[Reading]:
        return await asyncio.gather(*(_read(member, at) for member in members(options)))

    readings = asyncio.run(read_all())
    repeated = twin_fleets({each.context: each.fleet for each in readings if each.fleet})
    for context, first in repeated.items():
        tell(f"warning: {context} is the same cluster as {first}, and is left out")
    return [reading for reading in readings if reading.context not in repeated]


def tell_warnings_of(readings: list[Reading]) -> None:
    if any(reading.fleet and reading.fleet.origin.simulated for reading in readings):
        tell(f"warning: {SIMULATED}")
    for reading in readings:
        for warning in warnings_of(reading.fleet) if reading.fleet else [reading.error]:
            tell(f"warning: {reading.context}: {warning}")


def require_any(readings: list[Reading]) -> None:
    if not any(reading.fleet for reading in readings):
        raise PoolwatchError("None of the clusters could be read")
