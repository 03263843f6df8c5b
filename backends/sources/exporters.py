"""Reads the dcgm-exporters that a cluster already has, on nodes with no agent."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from msgspec.structs import replace

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError, KubeError
from poolwatch.backends.rest import dcgm
from poolwatch.backends.sources.base import Emit
from poolwatch.core.model.changes import Change, Drop, Listed, Put
from poolwatch.core.model.records import Pod, Report
from poolwatch.core.model.telemetry import CardHealth, Reading, track

# Exporters refresh every 30 s. Every read goes through the API server, so a large fleet is read more slowly.
_ROUND = 30.0
_BETWEEN_READS = 0.25
_AT_ONCE = 16
_LONGEST_SWEEP = 5.0
_PORT = 9400


class Exporters:
    def __init__(self, api: Api) -> None:
        self._failures: dict[str, str] = {}
        self._cut_short = False
        self._api = api
        self._pods: dict[str, Pod] = {}
        self._agents: set[str] = set()
        self._cards: dict[str, tuple[CardHealth, ...]] = {}
        self._found = asyncio.Event()

    @property
    def problem(self) -> str | None:
        """A failure stops mattering when its exporter goes, or an agent takes over."""
        for node, failure in self._failures.items():
            if node in self._pods and node not in self._agents:
                return f"UUIDs and telemetry may be missing: {failure}"
        return "UUIDs may be missing: not every dcgm-exporter answered in time" if self._cut_short else None

    def covers(self, node: str) -> bool:
        return node in self._pods

    def notice(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if change.table not in ("Pod", "NodeReport"):
                continue
            if isinstance(change, Listed):
                (self._pods if change.table == "Pod" else self._agents).clear()
            for record in change.records if isinstance(change, Listed) else (change.record,):
                gone = isinstance(change, Drop)
                if isinstance(record, Report):
                    (self._agents.discard if gone else self._agents.add)(record.name)
                elif isinstance(record, Pod) and record.node and dcgm.is_exporter(record.labels):
                    if not gone and record.phase == "Running":
                        self._pods[record.node] = record
                        self._found.set()
                    elif self._pods.get(record.node, record).uid == record.uid:
                        self._pods.pop(record.node, None)

    async def read(self, node: str, emit: Emit) -> tuple[Reading, ...]:
        pod = self._pods[node]
        ports = [port for container in pod.containers for port in container.ports]
        port = _PORT if _PORT in ports or not ports else ports[0]
        report, readings = await dcgm.scrape(self._api, pod.namespace, pod.name, node, time.time(), port)
        self._cards[node] = track(self._cards.get(node, ()), readings)
        emit([Put("Scrape", Report(name=node, report=replace(report, cards=self._cards[node])))])
        return readings

    async def _try(self, node: str, emit: Emit) -> bool:
        """Returns False if no exporter can be read with these permissions."""
        before, allowed = self.problem, True
        try:
            if node in self._pods:
                await self.read(node, emit)
            self._failures.pop(node, None)
        except KubeError as error:
            self._failures[node] = str(error)
            allowed = not (isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN)
        if self.problem != before:
            emit(())
        return allowed

    async def sweep(self, emit: Emit) -> None:
        """As many as can be read in a few seconds, for a command that looks only once."""
        nodes = sorted(self._pods.keys() - self._agents, reverse=True)

        async def work() -> None:
            while nodes and await self._try(nodes.pop(), emit):
                pass

        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_SWEEP):
                await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
            return
        self._cut_short = True

    async def run(self, emit: Emit) -> None:
        await self._found.wait()
        while True:
            started = time.monotonic()
            for node in sorted(self._pods.keys() - self._agents):
                if not await self._try(node, emit):
                    break
                await asyncio.sleep(_BETWEEN_READS)
            await asyncio.sleep(max(0.0, _ROUND - (time.monotonic() - started)))
