"""Reads the dcgm-exporters that a cluster already has, on nodes where no agent measures the cards."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError, KubeError
from poolwatch.backends.rest import dcgm
from poolwatch.backends.sources.base import Emit
from poolwatch.core.model.gpus.telemetry import SILENT_AFTER, NodeReport, Reading
from poolwatch.core.model.kube.changes import Change, Drop, Listed, Put
from poolwatch.core.model.kube.records import Pod, Record, Report
from poolwatch.core.words import printable, some

# Exporters refresh every 30 s. Every read goes through the API server, so a large fleet is read more slowly.
_ROUND = 30.0
_A_SECOND = 50
_AT_ONCE = 16
_LONGEST_SWEEP = 5.0
_PORT = 9400


class Exporters:
    def __init__(self, api: Api) -> None:
        self._failures: dict[str, str] = {}
        self._cut_short = False
        self._api = api
        self._pods: dict[str, Pod] = {}
        self._agents: dict[str, NodeReport] = {}
        self._without_nvml: set[str] = set()
        self._cards: dict[str, dcgm.NodeCards] = {}
        self._found = asyncio.Event()

    @property
    def problem(self) -> str | None:
        agent, exporter = self._agent_problem(), self._exporter_problem()
        return f"{agent}. {exporter or '`poolwatch doctor` says what to do'}" if agent else exporter

    def _agent_problem(self) -> str | None:
        if not self._without_nvml:
            return None
        nodes = sorted(self._without_nvml)
        detail = printable(self._agents[nodes[0]].nvml_detail or "")[:200]
        return f"The agent has no working NVML on {some(nodes)} ({detail})"

    def _exporter_problem(self) -> str | None:
        """A failure stops mattering when its exporter goes, or an agent takes over."""
        for node, failure in self._failures.items():
            if node in self._pods and not self._has_measuring_agent(node):
                return failure
        return "UUIDs may be missing: not every dcgm-exporter answered in time" if self._cut_short else None

    def _has_measuring_agent(self, node: str) -> bool:
        report, now = self._agents.get(node), time.time()
        return bool(
            report and report.cards and not report.lacks_nvml and now - (report.reported_at or now) < SILENT_AFTER
        )

    def _wanted(self) -> list[str]:
        """Nodes that depend on their exporter, then those where it can add utilisation, which NVML lacks under MIG."""
        served = {node for node in self._pods if self._has_measuring_agent(node)}
        gaps = (
            node
            for node in served
            if not all(card.measured or card.out_of_service for card in self._agents[node].cards)
        )
        return [*sorted(self._pods.keys() - served), *sorted(gaps)]

    def covers(self, node: str) -> bool:
        return node in self._pods

    def notice(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if change.table not in ("Pod", "NodeReport"):
                continue
            if isinstance(change, Listed):
                for known in (self._pods,) if change.table == "Pod" else (self._agents, self._without_nvml):
                    known.clear()
            gone = isinstance(change, Drop)
            for record in change.records if isinstance(change, Listed) else (change.record,):
                if isinstance(record, Pod):
                    if dcgm.is_exporter(record.labels) and record.node:
                        self._notice_exporter(record.node, record, gone)
                elif isinstance(record, Report):
                    self._notice_agent(record.name, None if gone else record.report)

    def _notice_exporter(self, node: str, pod: Pod, gone: bool) -> None:
        if not gone and pod.phase == "Running":
            self._pods[node] = pod
            self._found.set()
        elif self._pods.get(node, pod).uid == pod.uid:
            self._pods.pop(node, None)

    def _notice_agent(self, node: str, report: NodeReport | None) -> None:
        self._agents.pop(node, None)
        self._agents.update({node: report} if report else {})
        (self._without_nvml.add if report and report.lacks_nvml else self._without_nvml.discard)(node)

    async def read(self, node: str, emit: Emit) -> tuple[Reading, ...]:
        pod = self._pods[node]
        ports = [port for container in pod.containers for port in container.ports]
        port = _PORT if _PORT in ports or not ports else ports[0]
        cards = self._cards.setdefault(node, dcgm.NodeCards())
        report, readings, strange = await dcgm.scrape(
            self._api, pod.namespace, pod.name, node, time.time(), port, cards
        )
        self._failures.pop(node, None)
        if strange:
            self._failures[node] = (
                f"Telemetry is missing: dcgm-exporter on {node} gives no metric that Poolwatch knows, "
                f"only {printable(some(strange, 2))[:200]}"
            )
        emit([Put("Scrape", Report(name=node, report=report))])
        return readings

    async def _try(self, node: str, emit: Emit) -> bool:
        """Returns False if no exporter can be read with these permissions."""
        before, allowed = self.problem, True
        try:
            if node in self._pods:
                await self.read(node, emit)
        except KubeError as error:
            self._failures[node] = f"UUIDs and telemetry may be missing: {error}"
            allowed = not (isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN)
        if self.problem != before:
            emit(())
        return allowed

    async def _read_all(self, wanted: list[str], emit: Emit, pace: float) -> None:
        """Several at a time, so that one that is slow holds up no other."""
        nodes = wanted[::-1]

        async def work() -> None:
            while nodes:
                due = time.monotonic() + pace
                if not await self._try(nodes.pop(), emit):
                    nodes.clear()
                await asyncio.sleep(due - time.monotonic() if nodes else 0)

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))

    async def sweep(self, emit: Emit) -> None:
        """As many as can be read in a few seconds, for a command that looks only once."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_SWEEP):
                await self._read_all(self._wanted(), emit, 0)
            return
        self._cut_short = not all(map(self._has_measuring_agent, self._wanted()))

    async def run(self, emit: Emit) -> None:
        await self._found.wait()
        while True:
            started = time.monotonic()
            wanted = self._wanted()
            # What is no longer read must not linger beside the agent's report.
            for node in [node for node in self._cards.keys() - wanted if self._has_measuring_agent(node)]:
                del self._cards[node]
                emit([Drop("Scrape", Record(name=node))])
            await self._read_all(wanted, emit, _AT_ONCE / _A_SECOND)
            await asyncio.sleep(max(0.0, _ROUND - (time.monotonic() - started)))
