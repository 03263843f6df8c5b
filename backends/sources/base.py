"""What every source offers. One that cannot do a thing says so in one line."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from poolwatch.backends.diagnostics.order import Order, Output, Progress
from poolwatch.backends.metrics.meter import Meter
from poolwatch.backends.storage.findings import Findings
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.evidence.dossier import Dossier
from poolwatch.core.health.diagnostics import Diagnostic
from poolwatch.core.inventory.parts import FleetParts
from poolwatch.core.model.fleet import Fleet, NodeState, Origin, Placement
from poolwatch.core.model.gpus.profiles import Profile
from poolwatch.core.model.gpus.telemetry import Reading
from poolwatch.core.model.kube.changes import Change
from poolwatch.core.model.kube.described import Described, Link
from poolwatch.core.model.kube.records import Event, Pod
from poolwatch.core.model.kube.references import Reference
from poolwatch.core.model.kube.snapshot import Snapshot

Emit = Callable[[Sequence[Change]], None]


class Source(ABC):
    # Whether its Fleets belong in the user's history.
    recordable = False
    # Where an object goes that names none.
    namespace = "default"
    # Set by a source that holds a finished moment instead of objects.
    parts: FleetParts | None = None
    snapshot: Snapshot | None = None
    findings: Findings | None = None
    # Set by whoever shows counts early. A first load awaits it once it has emitted all that they depend on.
    count: Callable[[Origin], Awaitable[None]] | None = None

    @abstractmethod
    def origin(self) -> Origin:
        """The source's state now. It is `loading` until all that can be read has been."""

    @abstractmethod
    async def run(self, emit: Emit) -> None:
        """Emits changes until cancelled, and no changes when only `origin` has moved on.

        Raises PoolwatchError if the source cannot start. Later faults only make it stale.
        """

    def now(self) -> float:
        return time.time()

    def contact_at(self) -> float | None:
        """When the data was last known to be current."""
        return None

    def _cannot(self, what: str) -> PoolwatchError:
        return PoolwatchError(f"{self.origin().name} has no {what}: that needs a live cluster")

    def ended(self) -> list[Placement]:
        """What it knows to have run, beyond the finished pods that it emits."""
        return []

    def meter(self) -> Meter | None:
        """Readings of its own, for a source that no store has."""
        return None

    def dossier(self) -> Dossier:
        """What is known without a read. Unless that is whole, `describe`, `events` and `log` give the rest."""
        return Dossier(whole=True)

    async def describe(self, link: Link) -> list[Described]:
        raise self._cannot("Kubernetes objects")

    async def events(self, namespace: str, about: Sequence[str]) -> list[Event]:
        """Events of the objects named as `Kind/name`."""
        raise self._cannot("events")

    async def fetch(self, asked: Reference) -> dict[str, Any] | None:
        """The whole object as it is now, credentials and all, or None if it is gone."""
        raise self._cannot("Kubernetes objects")

    async def dry_run(self, body: dict[str, Any]) -> dict[str, Any]:
        """What the API server would store of an object. It stores nothing."""
        raise self._cannot("API server")

    async def log(self, pod: Pod, container: str, previous: bool) -> str:
        raise self._cannot("logs")

    async def probe(self, pod: Pod, port: int, deadline: float, service: str = "") -> tuple[str, str]:
        """A `grpc.health.v1` check: the state, and the detail."""
        raise self._cannot("servers to probe")

    async def profile(self, node: NodeState, skip_gpu: bool) -> Profile:
        raise self._cannot("agents to run a profile")

    async def diagnose(self, fleet: Fleet, node: NodeState, order: Order, progress: Progress) -> Output:
        raise self._cannot("GPUs to test")

    def diagnostics(self) -> list[Diagnostic] | None:
        """Those that it keeps itself. With None, they are in the history."""
        return None if self.recordable else self.findings.diagnostics if self.findings else []

    def readings(self, node: NodeState) -> AsyncIterator[tuple[Reading, ...]]:
        raise self._cannot("live telemetry")

    async def sign_in(self) -> None:
        raise self._cannot("sign-in")
