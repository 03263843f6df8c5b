"""Runs or reads the profiles that were asked for, and compares them with the rest of their pools."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click
from msgspec import Struct
from msgspec.structs import replace

from poolwatch.backends.sources.base import Source
from poolwatch.backends.sources.feed import Feed
from poolwatch.backends.sources.profiling import Result, profile_nodes
from poolwatch.console.flags.options import Options
from poolwatch.console.opening import open_source
from poolwatch.console.output import tell, tell_warnings
from poolwatch.core.diagnosis.problems import review_profiles
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health import findings
from poolwatch.core.health.findings import Finding
from poolwatch.core.model.fleet import Fleet, NodeState
from poolwatch.core.model.profiles import Profile
from poolwatch.core.model.telemetry import NodeReport
from poolwatch.core.words import counted, near_names, some

if TYPE_CHECKING:
    from poolwatch.backends.rpc.client import AgentClient

# Pools and reports need no pods, which are most of a cluster's data.
_TABLES = ("Node", "ResourceSlice", "NodeReport")


class Survey(Struct, frozen=True):
    """`failure` is set if the command must fail, after showing what it has."""

    at: float
    profiles: Sequence[Profile]
    findings: Sequence[Finding]
    previous: Mapping[str, Profile | None] = {}
    failure: str | None = None


async def from_agent(options: Options, client: "AgentClient", get: bool, skip_gpu: bool) -> Survey:
    async with client:
        profile = await (client.get_profile() if get else client.profile(skip_gpu))
    if profile is None:
        raise PoolwatchError("That agent has no profile yet: run this again without --get to record one")
    at, max_age = time.time(), options.settings.rules.profile_max_days * 86400
    return Survey(at, [profile], findings.review({profile.backend: profile}, at=at, max_age=max_age, claimed={}))


async def from_source(options: Options, node: str | None, pool: str | None, get: bool, skip_gpu: bool) -> Survey:
    source = open_source(options, only=_TABLES)
    async with Feed(source, options.settings.rules).running() as feed:
        fleet = await feed.loaded()
        tell_warnings(fleet)
        if "NodeReport" in fleet.origin.blind:
            raise PoolwatchError(
                "Cannot read nodereports.poolwatch.dev, which hold the profiles: see `poolwatch doctor`"
            )
        chosen = _choose(fleet, node, pool, get)
        if get:
            return _stored(fleet, chosen)
        results = await _run(source, chosen, skip_gpu)
    failed = [result for result in results if result.error]
    failure = f"{len(failed)} of {len(results)} nodes failed: {some([r.node for r in failed])}" if failed else None
    if len(results) == 1:
        failure = results[0].error
    fresh = {result.node: result.profile for result in results if result.profile}
    return _survey(_with_profiles(replace(fleet, at=source.now()), fresh), list(fresh), failure)


def _choose(fleet: Fleet, node: str | None, pool: str | None, get: bool) -> Sequence[NodeState]:
    if node is not None:
        if node not in fleet.nodes:
            raise PoolwatchError(f"There is no GPU node {node}. {near_names(node, fleet.nodes)}")
        return [fleet.nodes[node]]
    if pool is not None:
        return fleet.pool(pool).nodes
    if not fleet.nodes:
        raise PoolwatchError(f"{fleet.origin.name} has no GPU nodes")
    if not get and fleet.origin.kind != "local":
        raise click.UsageError("name a NODE or a --pool to profile, or read every stored profile with --get")
    return list(fleet.nodes.values())


async def _run(source: Source, nodes: Sequence[NodeState], skip_gpu: bool) -> list[Result]:
    ended: list[Result] = []

    def progress(result: Result) -> None:
        ended.append(result)
        if len(nodes) > 1:
            tell(f"[{len(ended)}/{len(nodes)}] {result.node}: {result.error or 'done'}")

    tell(f"Profiling {nodes[0].name if len(nodes) == 1 else counted(len(nodes), 'node')}")
    return await profile_nodes(source, nodes, skip_gpu, progress)


def _stored(fleet: Fleet, nodes: Sequence[NodeState]) -> Survey:
    unserved = [state.name for state in nodes if state.report is None]
    unmeasured = [state.name for state in nodes if state.report and state.report.profile is None]
    gaps = [f"No profile yet for {some(unmeasured)}: run this without --get to record one"] * bool(unmeasured)
    if blind := [
        state.name for state in nodes if state.name in unmeasured and state.report and state.report.lacks_nvml
    ]:
        gaps.append(f"No profile can be recorded on {some(blind)} until its agent has NVML: see `poolwatch doctor`")
    if unserved:
        gaps.append(f"No Poolwatch agent on {some(unserved)}: install it with `kubectl apply -f deploy/agent.yaml`")
    names = [state.name for state in nodes if state.report and state.report.profile]
    failure = None if names else gaps.pop()
    for gap in gaps:
        tell(f"warning: {gap}")
    return _survey(fleet, names, failure)


def _with_profiles(fleet: Fleet, fresh: Mapping[str, Profile]) -> Fleet:
    nodes = dict(fleet.nodes)
    for name, profile in fresh.items():
        report = nodes[name].report or NodeReport(node=name)
        nodes[name] = replace(nodes[name], report=replace(report, profile=profile, previous_profile=report.profile))
    pools = (replace(pool, nodes=tuple(nodes[state.name] for state in pool.nodes)) for pool in fleet.pools)
    return replace(fleet, nodes=nodes, pools=tuple(pools))


def _survey(fleet: Fleet, names: Sequence[str], failure: str | None) -> Survey:
    reports = {name: report for name in names if (report := fleet.nodes[name].report)}
    return Survey(
        fleet.at,
        [replace(report.profile, backend=name) for name, report in reports.items() if report.profile],
        [finding for finding in review_profiles(fleet) if finding.backend in reports],
        {name: report.previous_profile for name, report in reports.items()},
        failure,
    )
