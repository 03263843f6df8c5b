"""Profiles several nodes, a few at a time."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import Struct

from poolwatch.backends.sources.base import Source
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import NodeState
from poolwatch.core.model.profiles import Profile
from poolwatch.core.words import printable

AT_ONCE = 4


class Result(Struct):
    """Has either a profile or an error."""

    node: str
    profile: Profile | None
    error: str | None


async def profile_nodes(
    source: Source, nodes: Sequence[NodeState], skip_gpu: bool, done: Callable[[Result], None]
) -> list[Result]:
    """Calls `done` as each node ends, and returns the results in the order of `nodes`.

    Cancelling stops the runs under way and starts no more.
    """
    slots = asyncio.Semaphore(AT_ONCE)

    async def profile(node: NodeState) -> Result:
        async with slots:
            try:
                result = Result(node.name, await source.profile(node, skip_gpu), None)
            except PoolwatchError as error:
                result = Result(node.name, None, printable(str(error)))
        done(result)
        return result

    async with asyncio.TaskGroup() as group:
        runs = [group.create_task(profile(node)) for node in nodes]
    return [run.result() for run in runs]
