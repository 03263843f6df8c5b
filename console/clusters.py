"""Several clusters at once. They fail apart: one that is slow, down or forbidden holds up no other."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from poolwatch.backends.kube.kubeconfig import list_contexts
from poolwatch.console.flags.options import Options
from poolwatch.console.opening import load, open_source, read_fleet
from poolwatch.console.output import tell, warnings_of
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.words import near_names

_PATIENCE = 120


class Reading(NamedTuple):
    """Of one context, with the options that select it alone. It has either a fleet or an error."""

    context: str
    options: Options
    fleet: Fleet | None = None
    error: str | None = None


def _contexts(options: Options) -> list[str]:
    known = list_contexts(options.kubeconfig)
    names = known if options.contexts == "all" else [name.strip() for name in (options.contexts or "").split(",")]
    if unknown := [name for name in names if name not in known]:
        raise PoolwatchError(f"There is no context named {unknown[0]!r}. {near_names(unknown[0], known)}")
    if not names:
        raise PoolwatchError("The kubeconfig has no context")
    return list(dict.fromkeys(names))


async def _read(context: str, options: Options, at: float | None) -> Reading:
    own = replace(options, context=context, contexts=None)
    try:
        async with asyncio.timeout(_PATIENCE):
            return Reading(context, own, read_fleet(own, at) if at else await load(own, open_source(own, once=True)))
    except TimeoutError:
        return Reading(context, own, error=f"It has not been read in {_PATIENCE} s")
    except PoolwatchError as error:
        return Reading(context, own, error=str(error))


def read_clusters(options: Options, at: float | None = None) -> list[Reading]:
    """Of two contexts for one cluster, the first that sees it whole counts. Warnings are told."""

    async def read_all() -> list[Reading]:
        return await asyncio.gather(*(_read(context, options, at) for context in _contexts(options)))

    readings, first = asyncio.run(read_all()), dict[str, str]()
    twins = set()
    for reading in sorted(readings, key=lambda each: not (each.fleet and each.fleet.complete)):
        if reading.fleet:
            marks = [mark for mark in (reading.fleet.origin.cluster_uid, reading.fleet.origin.server) if mark]
            if twin := next((first[mark] for mark in marks if mark in first), None):
                tell(f"warning: {reading.context} is the same cluster as {twin}, and is left out")
                twins.add(reading.context)
            first.update(dict.fromkeys(marks, twin or reading.context))
    kept = [reading for reading in readings if reading.context not in twins]
    for reading in kept:
        for warning in warnings_of(reading.fleet) if reading.fleet else [reading.error]:
            tell(f"warning: {reading.context}: {warning}")
    return kept


def require_any(readings: list[Reading]) -> None:
    if not any(reading.fleet for reading in readings):
        raise PoolwatchError("None of the clusters could be read")
