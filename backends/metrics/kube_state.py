"""Who held GPUs and which nodes were down, from the series of kube-state-metrics."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from poolwatch.backends.metrics.fields import Field, host_in
from poolwatch.backends.metrics.finding import ALLOCATABLE, names_of
from poolwatch.backends.metrics.meter import Span, Unwatched
from poolwatch.backends.metrics.store import Labels, Points, Store, all_of, any_of
from poolwatch.core.health.outages import FaultSpan
from poolwatch.core.inventory.endings import UNSEEN
from poolwatch.core.model.fleet import Fleet, Placement
from poolwatch.core.model.gpus.xids import HARMLESS
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.runs.readings import Grid
from poolwatch.core.wording.outcomes import fault_text
from poolwatch.core.words import LATEST_TIME

REQUESTS, PHASE = "kube_pod_container_resource_requests", "kube_pod_status_phase"
NEEDED = (ALLOCATABLE, REQUESTS, PHASE)
_USUAL = ("nvidia.com/gpu", "amd.com/gpu")
# The store works out about this many points for all that is being read, which sets how fine the steps are.
_POINTS, _STEPS = 8e6, (30, 60, 120, 300)
# A pod last seen this near the end of one reading may have ended or not. The next looks back, and settles it.
_OVERLAP = 1.5 * _STEPS[-1]
_POD = "namespace,pod,uid"
_TIMES = ("kube_pod_created", "kube_pod_status_scheduled_time", "kube_pod_start_time", "kube_pod_completion_time")
_PODS, _ENDED = 'resource="pods"', 'phase=~"Succeeded|Failed"'
_Pod = tuple[str, str, str]


def _spelled(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _pod(labels: Labels) -> _Pod:
    return labels.get("namespace", ""), labels.get("pod", ""), labels.get("uid", "")


def _runs(times: Iterable[float], step: float) -> list[Span]:
    spans: list[Span] = []
    for at in times:
        spans.append((spans.pop()[0] if spans and at - spans[-1][1] <= 1.5 * step else at, at))
    return spans


async def unwatched(store: Store, fleet: Fleet, span: Span, labels: Sequence[str], whole: float) -> Unwatched:
    if not store.names.issuperset(NEEDED):
        return Unwatched()
    gpus = sum(pool.total for pool in fleet.pools)
    step = next((step for step in _STEPS if gpus * whole / step <= _POINTS), _STEPS[-1])
    own, longer = (Grid(int(span[1]), step, int((span[1] - span[0] + more) // step) + 2) for more in (0, _OVERLAP))
    counted = store.select(ALLOCATABLE, f"resource=~{any_of(map(_spelled, _USUAL))}")
    # A cluster that has scaled its GPUs to none is still seen.
    query = f"sum(max by (node, resource) ({counted})) or 0 * count({store.select(ALLOCATABLE, _PODS)})"
    totals = [(at, int(total)) for each in await store.over(query, longer) for at, total in each.values]
    seen = _runs((at for at, _ in totals), step)
    known = [(max(span[0], a), span[1] if b == own.end else b) for a, b in seen if b > span[0]]
    if not known:
        return Unwatched()
    # Faults do not look back: the history leaves out one that starts well before the span.
    placements, faults = await all_of(
        (_Reader(store, fleet, longer).placements(seen, labels), _Reader(store, fleet, own).faults())
    )
    return Unwatched(known, placements, faults, totals)


class _Reader:
    def __init__(self, store: Store, fleet: Fleet, grid: Grid) -> None:
        self._store, self._fleet, self.grid = store, fleet, grid
        self._since = grid.start_of(1)
        self._window = f"[{int(grid.end - self._since)}s:{grid.step}s]"
        offered = (name for pool in fleet.pools for name in pool.resources)
        self._resources = {_spelled(name): name for name in (*_USUAL, *offered, *fleet.rules.gpu_resources)}

    async def _once(self, function: str, query: str) -> list[tuple[Labels, float]]:
        return await self._store.at(f"{function}(({query}){self._window})", self.grid.end)

    async def _times(self, name: str, where: str) -> dict[_Pod, float]:
        if name not in self._store.names:
            return {}
        query = (
            f"max by ({_POD}) (max_over_time({self._store.select(name, where)}[{self.grid.size * self.grid.step}s]))"
        )
        return {_pod(labels): at for labels, at in await self._store.at(query, self.grid.end) if 0 < at < LATEST_TIME}

    async def _series(self, name: str, where: str) -> list[Labels]:
        has = name in self._store.names
        return await self._store.series(self._store.select(name, where), self._since, self.grid.end) if has else []

    async def placements(self, seen: Sequence[Span], kept: Sequence[str]) -> list[Placement]:
        select, wanted = self._store.select, any_of(self._resources).removesuffix('"') + '|nvidia_com_mig_.*"'
        requests = select(REQUESTS, f"resource=~{wanted}", 'node!=""')
        sizes = f"max_over_time({requests}[{self.grid.size * self.grid.step}s])"
        sizes = f"sum by ({_POD},node,resource) (max by ({_POD},node,resource,container) ({sizes})) > 0"
        if not (held := await self._store.at(sizes, self.grid.end)):
            return []
        where = f"namespace=~{any_of(labels.get('namespace', '') for labels, _ in held)}"
        present = f"timestamp(max by ({_POD}) ({requests}))"
        ended = f"max by ({_POD},phase) ({select(PHASE, where, _ENDED)} == 1)"
        firsts, lasts, endings, infos, sets, labelled, *times = await all_of(
            (
                self._once("min_over_time", present),
                self._once("max_over_time", present),
                self._once("min_over_time", f"timestamp({ended})"),
                *(self._series(name, where) for name in ("kube_pod_info", "kube_replicaset_owner", "kube_pod_labels")),
                *(self._times(name, where) for name in _TIMES),
            )
        )
        first, last = ({_pod(labels): at for labels, at in found} for found in (firsts, lasts))
        finished = {_pod(labels): (at, labels.get("phase", "").lower()) for labels, at in endings}
        workloads, marks = _workloads(infos, sets), {_pod(each): each for each in labelled}
        created, scheduled, started, completed = times
        found = []
        for labels, count in held:
            if (pod := _pod(labels)) not in first or pod not in last:
                continue
            exact = scheduled.get(pod) or started.get(pod)
            start, step = exact or first[pod], self.grid.step
            if pod in finished:
                end, reason = finished[pod]
                end, after = (completed[pod], None) if pod in completed else (end, end - step)
            else:
                # Whether it was deleted, or the store stopped seeing anything.
                goes_on = any(since <= last[pod] and last[pod] + 1.5 * step < until for since, until in seen)
                end, after, reason = last[pod] + step * goes_on, last[pod], "deleted" if goes_on else UNSEEN
            # One that had finished before it was first seen says nothing of when it ran.
            if end > start and (pod not in finished or pod in completed or finished[pod][0] > first[pod]):
                own = {key: value for key in kept if (value := marks.get(pod, {}).get(f"label_{_spelled(key)}"))}
                whole = self._placement(labels, int(count), workloads.get(pod, f"Pod/{pod[1]}"))
                found.append(
                    replace(
                        whole,
                        placed_at=start,
                        placed_approximate=not exact,
                        queued_at=created.get(pod),
                        released_at=end,
                        released_after=after and max(start, after),
                        end_reason=reason,
                        labels=own,
                    )
                )
        return found

    def _placement(self, labels: Labels, count: int, workload: str) -> Placement:
        namespace, pod, uid = _pod(labels)
        node, spelled = labels.get("node", ""), labels.get("resource", "")
        sliced = re.sub(r"^nvidia_com_mig_(\w+?)_", r"nvidia.com/mig-\1.", spelled)
        resource, state = self._resources.get(spelled, sliced), self._fleet.nodes.get(node)
        supply = state.host.supply_of(resource) if state else None
        return Placement(
            key=f"{uid or f'{namespace}.{pod}'}/{resource}",
            namespace=namespace,
            pod=pod,
            workload=workload,
            node=node,
            pool=supply.pool if supply else None,
            unit=supply.unit if supply else "slice" if "/mig-" in resource else "gpu",
            resource=resource,
            count=count,
        )

    async def faults(self) -> list[FaultSpan]:
        select, grid = self._store.select, self.grid
        ready = ("kube_node_status_condition", 'condition="Ready"', 'status="true"')
        signs = ((FaultKind.CORDONED, ("kube_node_spec_unschedulable",), 1), (FaultKind.NOT_READY, ready, 0))
        has_gpus = f"{select(ALLOCATABLE, f'resource=~{any_of(self._resources)}')}"
        found: list[FaultSpan] = []
        for kind, metric, value in (each for each in signs if each[1][0] in self._store.names):
            query = f"max by (node) ({select(*metric)} == {value}) and on (node) {has_gpus}"
            for series in await self._store.over(query, grid):
                found += self._outages(series, kind)
        for name, _ in names_of(self._store, Field.XID):
            # The gauge keeps its last value for ever, so only a change is news.
            now, then = (f"max by (UUID,Hostname,hostname) ({select(name)}{back})" for back in ("", " offset 5m"))
            for series in await self._store.over(f"({now} > 0) != {then}", grid):
                found += self._xids(series)
        return found

    def _outages(self, series: Points, kind: FaultKind) -> Iterator[FaultSpan]:
        for start, end in _runs((at for at, _ in series.values), self.grid.step):
            yield FaultSpan(
                node=series.metric.get("node", ""),
                kind=kind.value,
                text=fault_text(Fault(kind)),
                started_at=start,
                started_approximate=True,
                ended_at=min(end + self.grid.step, self.grid.end),
                ended_after=end,
                maintenance=kind is FaultKind.CORDONED,
            )

    def _xids(self, series: Points) -> Iterator[FaultSpan]:
        """Nothing says for how long the card was out."""
        node, gpu = host_in(series.metric), series.metric.get("UUID")
        for code in {int(code) for _, code in series.values if code < 1000} - HARMLESS:
            for at, _ in _runs((at for at, value in series.values if value == code), self.grid.step):
                whole = FaultSpan(node=node, gpu=gpu, kind="xid", text=f"XID {code}", started_at=at, ended_at=at)
                yield replace(whole, started_approximate=True, ended_after=at)


def _workloads(pods: Iterable[Labels], replica_sets: Iterable[Labels]) -> dict[_Pod, str]:
    above = {
        (
            each.get("namespace"),
            f"ReplicaSet/{each.get('replicaset')}",
        ): f"{each['owner_kind']}/{each.get('owner_name')}"
        for each in replica_sets
        if each.get("owner_kind", "").isalpha()
    }
    owned = (each for each in pods if each.get("created_by_kind", "").isalpha())
    owners = ((_pod(each), f"{each['created_by_kind']}/{each.get('created_by_name')}") for each in owned)
    return {pod: above.get((pod[0], owner), owner) for pod, owner in owners}
