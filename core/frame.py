"""The least that a Fleet can be rebuilt from. History and saved snapshots store these parts."""

from msgspec import Struct
from msgspec.structs import replace

from poolwatch.core.constraints import Need
from poolwatch.core.fleet import Fleet, Gang, Host, Origin, Placement, Quota, Waiting
from poolwatch.core.records import Pod
from poolwatch.core.rules import Rules
from poolwatch.core.tally import group_pools, settle
from poolwatch.core.telemetry import NodeReport


class Frame(Struct, frozen=True, kw_only=True, omit_defaults=True):
    hosts: tuple[Host, ...] = ()
    loads: dict[str, dict[str, int]] = {}
    reports: tuple[NodeReport, ...] = ()
    placements: tuple[Placement, ...] = ()
    pending: tuple[Waiting, ...] = ()
    gangs: tuple[Gang, ...] = ()
    quotas: tuple[Quota, ...] = ()


def stored_pod(pod: Pod) -> Pod:
    """Without what no view shows."""
    return replace(pod, labels={}, annotations={}, repels=(), ip=None)


def stored_gang(gang: Gang) -> Gang:
    ranks = (replace(r, pod=replace(stored_pod(r.pod), need=Need())) if r.pod else r for r in gang.ranks)
    return replace(gang, ranks=tuple(ranks))


def stored_waiting(waiting: Waiting) -> Waiting:
    return replace(waiting, pod=stored_pod(waiting.pod))


def frame_of(fleet: Fleet) -> Frame:
    states = fleet.nodes.values()
    return Frame(
        hosts=tuple(state.host for state in states),
        loads={state.name: state.load for state in states if state.load},
        reports=tuple(replace(state.report, bindings=()) for state in states if state.report),
        placements=tuple(fleet.placements()),
        pending=tuple(map(stored_waiting, fleet.pending)),
        gangs=tuple(map(stored_gang, fleet.gangs)),
        quotas=fleet.quotas,
    )


def assemble(frame: Frame, at: float, origin: Origin, rules: Rules) -> Fleet:
    hosts = {host.name: host for host in frame.hosts}
    reports = {report.node: report for report in frame.reports}
    by_node: dict[str, list[Placement]] = {name: [] for name in hosts}
    for placement in frame.placements:
        by_node.setdefault(placement.node, []).append(placement)
    nodes = {}
    for name in sorted(by_node):
        host = hosts.get(name) or Host(name)
        placements = sorted(by_node[name], key=lambda placement: (placement.holder, placement.key))
        nodes[name] = settle(
            host, tuple([_pooled(host, p) for p in placements]), frame.loads.get(name, {}), reports.get(name)
        )
    return Fleet(
        at=at,
        origin=origin,
        rules=rules,
        pools=group_pools(nodes.values(), origin, {}),
        nodes=nodes,
        pending=tuple(sorted(frame.pending, key=lambda waiting: (waiting.pod.created_at or 0, waiting.pod.key))),
        gangs=frame.gangs,
        quotas=frame.quotas,
        warnings=origin.warnings,
    )


def _pooled(host: Host, placement: Placement) -> Placement:
    """A pool can be renamed under a placement, and the host says what it was called at this moment."""
    if len(host.supplies) == 1 and host.supplies[0].pool == placement.pool:
        return placement
    supply = host.supply_of(placement.resource, placement.devices[0] if placement.devices else None)
    if supply is None or supply.pool == placement.pool:
        return placement
    return replace(placement, pool=supply.pool, unit=supply.unit)
