"""A live cluster: which kinds are watched, and how far what they give can be trusted."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import Any

from msgspec.structs import replace

from poolwatch.backends.decoding.kinds import NODE, POD, Kind
from poolwatch.backends.diagnostics.order import Order, Output, Progress
from poolwatch.backends.kube.any_kind import AnyKind
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.credentials import Terminal
from poolwatch.backends.kube.discovery import discover
from poolwatch.backends.kube.errors import ApiError, CredentialError, Forbidden, KubeError
from poolwatch.backends.kube.identity import advertised_address, cluster_uid, server_release
from poolwatch.backends.kube.recent import read_events, read_log
from poolwatch.backends.kube.reflector import Reflector, Timing
from poolwatch.backends.kube.summary import read_summary
from poolwatch.backends.kube.target import Target, kubectl_flags
from poolwatch.backends.sources.base import Emit, Source
from poolwatch.backends.sources.exporters import Exporters
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.evidence.dossier import Dossier
from poolwatch.core.inventory.preview import UNCOUNTED
from poolwatch.core.model.fleet import Fleet, NodeState, Origin
from poolwatch.core.model.gpus.profiles import Profile
from poolwatch.core.model.gpus.telemetry import Reading
from poolwatch.core.model.gpus.vendors import CLASS_RESOURCE
from poolwatch.core.model.kube.changes import Change, Put
from poolwatch.core.model.kube.described import Described, Link
from poolwatch.core.model.kube.records import Event, Pod, Report
from poolwatch.core.model.kube.references import Reference
from poolwatch.core.model.summary import Summary
from poolwatch.core.words import some

_FIRST_TRIES = 4
_PROGRESS_EVERY = 0.5
# Kinds other than pods and nodes change rarely, so their watches may last this many times longer.
_QUIET_KINDS = 3
_Tasks = dict[Kind | None, asyncio.Task[None]]


def _permissions(refused: Sequence[Reflector]) -> str:
    """In one line, however many kinds there are."""
    vital = [each for each in refused if each.kind in (NODE, POD)]
    if not vital:
        kinds = some([each.kind.resource for each in refused], 3)
        return f"No permission to list {kinds} cluster-wide; `poolwatch doctor` says what that hides"
    lacks = (each.kind.resource + (f" outside namespace {each.namespace}" if each.namespace else "") for each in vital)
    return f"No permission to list {' or '.join(lacks)}, so free GPUs are unknown; see `poolwatch doctor`"


class ClusterSource(Source):
    """With `only`, just those tables are read, and just within the namespace."""

    recordable = True

    def __init__(
        self,
        target: Target,
        namespace: str | None = None,
        *,
        timing: Timing | None = None,
        terminal: Terminal | None = None,
        only: Collection[str] | None = None,
        exporters: bool = True,
        once: bool = False,
    ) -> None:
        self.api = Api(target, terminal)
        self.namespace = namespace or target.namespace or "default"
        self._any_kind = AnyKind(self.api)
        self._timing = timing or Timing()
        self._only = only
        self._once = once
        self._exporters = Exporters(self.api) if exporters and only is None else None
        self._reflectors: dict[Kind, Reflector] = {}
        self._cluster_uid: str | None = None
        self._advertised: str | None = None
        self._release: int | None = None
        self._summary: Summary | None = None
        self._summary_fault: str | None = None
        self._loaded = False
        # They remove their pods through this connection, so it stays open until they have ended.
        self._diagnostics: set[asyncio.Task[Output]] = set()
        self._progressed = asyncio.Event()
        self._emit: Emit = lambda changes: None

    def contact_at(self) -> float | None:
        return min((r.contact_at for r in self._vital() if r.contact_at and not r.forbidden), default=None)

    def _vital(self) -> list[Reflector]:
        return [reflector for kind, reflector in self._reflectors.items() if kind in (NODE, POD)]

    def origin(self) -> Origin:
        target, reflectors = self.api.target, self._reflectors.values()
        pods = self._reflectors.get(POD)
        served = (r for r in reflectors if not r.absent)
        unreadable = [r for r in served if not r.listed or r.namespace or r.forbidden == "list" or r.missing]
        failing = [r.error for r in reflectors if r.error and r.listed and (r.kind in (NODE, POD) or self._holds(r))]
        flags = kubectl_flags(target.kubeconfig, target.context, target.as_user, target.as_groups)
        return Origin(
            kind="cluster",
            name=target.context,
            server=target.server,
            cluster_uid=self._cluster_uid,
            advertised=self._advertised,
            release=self._release,
            kubectl_flags=flags,
            source_flags=flags,
            loading=None if self._loaded else self._progress(),
            stale=next(map(str, failing), None),
            needs_sign_in=bool(failing and target.login.plugin) and isinstance(failing[0], CredentialError),
            unreadable=tuple(r.kind.table for r in unreadable) if reflectors else (POD.table,),
            scoped=tuple(
                r.kind.table for r in unreadable if r.namespace and r.listed and not r.error and not r.missing
            ),
            namespace=self.namespace if any(r.namespace for r in unreadable) else None,
            version=int(pods.version) if pods and pods.version.isdecimal() and len(pods.version) < 19 else None,
            warnings=tuple(self._warnings()),
            summary=self._summary,
        )

    @staticmethod
    def _holds(reflector: Reflector) -> bool:
        """Whether held and free depend on it, so that its failure makes the whole view stale."""
        return reflector.kind.table in ("ResourceClaim", "ResourceSlice", "Workload") and not reflector.forbidden

    def _progress(self) -> str:
        counts = [f"{reflector.received:,} {reflector.kind.plural}" for reflector in self._vital()]
        return f"read {' and '.join(counts)} so far" if counts else f"connecting to {self.api.target.server}"

    def _warnings(self) -> Iterator[str]:
        refused: list[Reflector] = []
        for reflector in self._reflectors.values():
            kind = reflector.kind
            yield from reflector.malformed.values()
            if reflector.forbidden == "watch":
                yield f"No permission to watch {kind.resource}: they are listed every {self._timing.recheck:g} s"
            elif reflector.forbidden or (reflector.namespace and self._only is None):
                refused.append(reflector)
            elif reflector.error and kind not in (NODE, POD) and not self._is_down():
                yield f"Cannot read {kind.resource}, which give {kind.gives}: {reflector.error}"
        if refused:
            yield _permissions(refused)
        if self._exporters and self._exporters.problem:
            yield self._exporters.problem
        if self._summary_fault and not self._is_down():
            yield f"Cannot read the recorder's pool totals: {self._summary_fault}"

    def _is_down(self) -> bool:
        return any(reflector.error and not reflector.forbidden for reflector in self._vital())

    async def run(self, emit: Emit) -> None:
        self._emit = emit
        tasks: _Tasks = {}
        async with self.api:
            try:
                await self._load(await self._first_contact(), tasks)
                if self._exporters:
                    tasks[None] = asyncio.create_task(self._exporters.run(emit))
                while True:
                    pause = self._timing.rediscover or self._timing.recheck
                    done, _ = await asyncio.wait(tasks.values(), timeout=pause, return_when="FIRST_COMPLETED")
                    for task in done:
                        task.result()
                    with suppress(KubeError):
                        self._start(await discover(self.api), tasks)
                    await self._notice_rebuild(False)
                    await self._read_summary()
            finally:
                running = [*tasks.values(), *self._diagnostics]
                for each in running:
                    each.cancel()
                await asyncio.gather(*running, return_exceptions=True)

    async def _first_contact(self) -> dict[Kind, str]:
        for attempt in range(_FIRST_TRIES - 1):
            try:
                return await discover(self.api)
            except ApiError as error:
                if error.status < 500 and error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                await asyncio.sleep(min(30, error.retry_after or self._timing.first_retry * 2**attempt))
        return await discover(self.api)

    async def _identify(self) -> None:
        if self._only is None:
            self._cluster_uid = await cluster_uid(self.api) or self._cluster_uid
            self._advertised = self._advertised or await advertised_address(self.api)
            self._release = await server_release(self.api) or self._release

    async def _notice_rebuild(self, went_back: bool) -> None:
        known = self._cluster_uid
        await self._identify()
        if went_back or known not in (None, self._cluster_uid):
            for reflector in self._reflectors.values():
                reflector.start_over()
            self._emit(())

    def _start(self, served: dict[Kind, str], tasks: _Tasks) -> None:
        for kind, base in served.items():
            known = self._reflectors.get(kind)
            if known and known.absent:
                known.base = base  # An upgrade can retire the version that was in use.
            elif not known and (self._only is None or kind.table in self._only):
                quiet = replace(self._timing, watch=self._timing.watch * _QUIET_KINDS)
                timing = self._timing if kind in (NODE, POD) else quiet
                reflector = Reflector(self.api, kind, base, self._relay, timing, self.namespace, self._only is not None)
                reflector.before_relist = self._notice_rebuild
                self._reflectors[kind] = reflector
                tasks[kind] = asyncio.create_task(reflector.run())

    def _relay(self, changes: Sequence[Change]) -> None:
        if self._exporters:
            self._exporters.notice(changes)
        self._emit(changes)
        self._progressed.set()

    async def _load(self, served: dict[Kind, str], tasks: _Tasks) -> None:
        later = UNCOUNTED if self.count else ()
        self._start({kind: base for kind, base in served.items() if kind.table not in later}, tasks)
        await self._identify()
        await self._first_lists(tasks)
        if self.count:
            await self.count(replace(self.origin(), loading=None))
            self._start(served, tasks)
            await self._first_lists(tasks)
        if self._exporters and self._once:
            await self._exporters.sweep(self._emit)
        await self._read_summary()
        self._loaded = True
        self._emit(())

    async def _first_lists(self, tasks: _Tasks) -> None:
        def settled(reflector: Reflector) -> bool:
            tries = _FIRST_TRIES if reflector.kind in (NODE, POD) else 2
            return reflector.listed or reflector.absent or bool(reflector.forbidden) or reflector.failures >= tries

        while not all(map(settled, self._reflectors.values())):
            self._progressed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PROGRESS_EVERY):
                    await self._progressed.wait()
            for task in tasks.values():
                if task.done():
                    task.result()
            self._emit(())
        vital = self._vital()
        for reflector in vital:
            if reflector.error and not reflector.listed and not reflector.forbidden:
                raise reflector.error
        if not any(reflector.listed for reflector in vital):
            names = " or ".join(reflector.kind.plural for reflector in vital)
            raise Forbidden(
                f"No permission to list {names} on {self.api.target.server}, nor pods in namespace {self.namespace}: "
                "name one that you can read with -n, or see `poolwatch doctor`"
            )

    async def _read_summary(self) -> None:
        """If it cannot be read just now, the last one stays, and grows old."""
        if self._only is None and any(each.namespace or each.forbidden == "list" for each in self._vital()):
            try:
                self._summary, self._summary_fault = await read_summary(self.api), None
            except PoolwatchError as error:
                self._summary_fault = str(error)
            self._emit(())

    async def sign_in(self) -> None:
        await self.api.sign_in()
        for reflector in self._reflectors.values():
            reflector.retry_now()

    def dossier(self) -> Dossier:
        return Dossier()

    async def describe(self, link: Link) -> list[Described]:
        return await self._any_kind.describe(link, self.namespace)

    async def events(self, namespace: str, about: Sequence[str]) -> list[Event]:
        return await read_events(self.api, namespace, about)

    async def fetch(self, asked: Reference) -> dict[str, Any] | None:
        return await self._any_kind.whole(asked)

    async def dry_run(self, body: dict[str, Any]) -> dict[str, Any]:
        return await self._any_kind.dry_run(body)

    async def log(self, pod: Pod, container: str, previous: bool) -> str:
        return await read_log(self.api, pod, container, previous)

    async def probe(self, pod: Pod, port: int, deadline: float, service: str = "") -> tuple[str, str]:
        from poolwatch.backends.rpc.health_probe import probe_pod  # gRPC is slow to import.

        outcome = await probe_pod(self.api, pod.namespace, pod.name, port, deadline, service)
        return outcome.state, outcome.detail

    async def profile(self, node: NodeState, skip_gpu: bool) -> Profile:
        from poolwatch.backends.rpc.client import through_cluster

        if node.report is None:
            raise PoolwatchError(
                f"{node.name} has no Poolwatch agent: install it with `kubectl apply -f deploy/agent.yaml`"
            )
        async with through_cluster(self.api, node.report) as client:
            profile = await client.profile(skip_gpu)
        # The agent publishes the same a moment later.
        report = replace(node.report, profile=profile, previous_profile=node.report.profile, reported_at=time.time())
        self._emit([Put("NodeReport", Report(name=node.name, report=report))])
        return profile

    async def diagnose(self, fleet: Fleet, node: NodeState, order: Order, progress: Progress) -> Output:
        from poolwatch.backends.diagnostics import pod

        supply = node.offers[0].supply
        if not (resource := next((name for name in supply.resources if not name.startswith(CLASS_RESOURCE)), None)):
            raise PoolwatchError("its GPUs are offered only through claims, which a diagnostic cannot make")
        runtime = "nvidia" if "nvidia" in resource and ("", "nvidia") in fleet.snapshot.runtime_classes else None
        image = order.image or await pod.usual_image(self.api)
        job = pod.job_for(node.name, resource, supply.allocatable, order, image, runtime)
        self._diagnostics.add(task := asyncio.create_task(pod.run_in_pod(self.api, job, order, progress)))
        task.add_done_callback(self._diagnostics.discard)
        return await task

    async def readings(self, node: NodeState) -> AsyncIterator[tuple[Reading, ...]]:
        if node.report and node.report.source == "agent":
            from poolwatch.backends.rpc.client import through_cluster

            async with through_cluster(self.api, node.report) as client, aclosing(client.telemetry(2)) as stream:
                async for readings in stream:
                    yield readings
        while self._exporters and self._exporters.covers(node.name):
            yield await self._exporters.read(node.name, self._emit)
            await asyncio.sleep(10)
        raise PoolwatchError(f"No telemetry: {node.name} has neither the Poolwatch agent nor a dcgm-exporter")
