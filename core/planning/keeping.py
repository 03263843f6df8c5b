"""Workloads that the operator has said no plan may move."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, NodeState, Placement
from poolwatch.core.model.outcomes import Pin, PinKind
from poolwatch.core.words import near_names


def keep_pin(patterns: Sequence[str], namespace: str, workload: str, pod: str) -> Pin | None:
    """A pattern names a workload or a pod, with or without its namespace and kind."""
    names = (workload.lower(), workload.partition("/")[2], pod, f"pod/{pod}")
    spellings = (*names, *(f"{namespace}/{name}" for name in names))
    found = (pattern for pattern in patterns if any(fnmatchcase(each, pattern.lower()) for each in spellings))
    return next((Pin(PinKind.KEPT, pattern) for pattern in found), None)


def _pin(patterns: Sequence[str], placement: Placement) -> Pin | None:
    return keep_pin(patterns, placement.namespace, placement.workload, placement.pod or "")


def keeping(fleet: Fleet, asked: Sequence[str]) -> Fleet:
    """With these pinned, and those of the setting too, which a stored fleet may predate."""
    for pattern in asked:
        # A misspelt name would leave the workload to be evicted.
        if not any(_pin([pattern], placement) for placement in fleet.placements()):
            names = (f"{p.namespace}/{p.workload.partition('/')[2]}" for p in fleet.placements())
            raise PoolwatchError(f"--keep {pattern} matches nothing that holds a GPU. {near_names(pattern, names)}")
    if not (patterns := (*asked, *fleet.rules.keep)):
        return fleet

    def pinned(placement: Placement) -> Placement:
        pin = None if placement.movability.pin else _pin(patterns, placement)
        return replace(placement, movability=replace(placement.movability, pin=pin)) if pin else placement

    def kept(state: NodeState) -> NodeState:
        return replace(state, placements=tuple(map(pinned, state.placements)))

    nodes = {name: kept(state) for name, state in fleet.nodes.items()}
    pools = tuple(replace(pool, nodes=tuple(nodes[state.name] for state in pool.nodes)) for pool in fleet.pools)
    return replace(fleet, nodes=nodes, pools=pools)
