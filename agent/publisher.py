"""Keeps this node's NodeReport current. Nothing here can stop the agent."""

import asyncio
import logging
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import ApiClient, CoreV1Api, CustomObjectsApi
from msgspec.structs import replace

from poolwatch.agent.machine import ThisMachine
from poolwatch.agent.pod_resources import list_bindings
from poolwatch.agent.profiler import Profiler
from poolwatch.agent.schedule import HEARTBEAT, Schedule
from poolwatch.backends.decoding.node_reports import GROUP, PLURAL, VERSION, encode_report
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.client import answer, client_for
from poolwatch.backends.kube.errors import ApiError
from poolwatch.backends.kube.kubeconfig import load_target
from poolwatch.backends.nvml import NvmlError
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.telemetry import NodeReport, track

log = logging.getLogger(__name__)


class Publisher:
    """The GPUs, the kubelet and the API server each have a loop, so that one that hangs delays no other."""

    def __init__(
        self,
        identity: NodeReport,
        machine: ThisMachine,
        profiler: Profiler,
        *,
        socket: Path,
        kubeconfig: str | None,
        interval: float,
    ) -> None:
        self._report = identity
        self._machine = machine
        self._profiler = profiler
        self._socket = socket
        self._kubeconfig = kubeconfig
        self._interval = interval
        self._schedule = Schedule()
        self._asked_kubelet = asyncio.Event()
        self._wake = asyncio.Event()
        self._problems: dict[str, str] = {}

    async def run(self) -> None:
        await asyncio.gather(self._follow_cards(), self._follow_pods(), self._publish_when_due())

    async def _follow_cards(self) -> None:
        while True:
            # The sampler logs its own failures.
            with self._surviving("reading the GPUs"), suppress(NvmlError):
                readings = await self._machine.readings(self._interval / 2)
                self._update(cards=track(self._report.cards, readings))
            await asyncio.sleep(self._interval)

    async def _follow_pods(self) -> None:
        while True:
            # After a failure the old bindings stay, with the time at which they were last seen.
            with self._surviving("reading the kubelet"):
                self._update(bindings=await list_bindings(self._socket, time.time()))
            self._update()
            self._asked_kubelet.set()
            await asyncio.sleep(self._interval)

    def _update(self, **changes: object) -> None:
        profiler = self._profiler
        self._report = replace(self._report, profile=profiler.profile, previous_profile=profiler.previous, **changes)
        if self._schedule.due(self._report, time.monotonic()):
            self._wake.set()

    async def _publish_when_due(self) -> None:
        # A restart must not blank the bindings that are already published.
        await self._asked_kubelet.wait()
        pause = self._interval
        while True:
            with self._surviving("publishing the node report"):
                async with Api(load_target(self._kubeconfig)) as api:
                    client = await client_for(api)
                    while True:
                        await self._publish_next(client)
                        self._recovered("publishing the node report")
                        pause = self._interval
            # The jitter keeps a whole fleet from returning to a restarted API server at once.
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, HEARTBEAT)

    async def _publish_next(self, client: ApiClient) -> None:
        await self._wake.wait()
        report = replace(self._report, reported_at=time.time())
        # Noted before the write, so that whatever changes during the write is published after it.
        self._wake.clear()
        self._schedule.published(report, time.monotonic())
        try:
            await _write(client, report)
        except Exception:
            self._wake.set()
            raise

    @contextmanager
    def _surviving(self, doing: str) -> Iterator[None]:
        """Logs a failure once, not at every retry."""
        try:
            yield
        except Exception as error:
            problem = str(error) or type(error).__name__
            if self._problems.get(doing) != problem:
                unexpected = not isinstance(error, PoolwatchError)
                log.warning("%s failed, and will be retried: %s", doing, problem, exc_info=unexpected)
            self._problems[doing] = problem
        else:
            self._recovered(doing)

    def _recovered(self, doing: str) -> None:
        if self._problems.pop(doing, None):
            log.info("%s works again", doing)


async def _write(client: ApiClient, report: NodeReport) -> None:
    """One request, unless the object has to be created."""
    objects, body = CustomObjectsApi(client), encode_report(report)
    patch = [{"op": "replace", "path": "/report", "value": body["report"]}]
    try:
        as_patch: dict[str, Any] = {"_content_type": "application/json-patch+json"}
        await answer(objects.patch_cluster_custom_object(GROUP, VERSION, PLURAL, report.node, patch, **as_patch))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        node = await answer(CoreV1Api(client).read_node(report.node))
        body["metadata"]["ownerReferences"] = [
            {"apiVersion": "v1", "kind": "Node", "name": report.node, "uid": node.metadata.uid}
        ]
        await answer(objects.create_cluster_custom_object(GROUP, VERSION, PLURAL, body))
