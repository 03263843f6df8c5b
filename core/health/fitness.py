"""One verdict for a node: whether it is fit to take jobs, and if not, why."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from poolwatch.core.health.diagnostics import Diagnostic, Figure, Figures, standing_failures
from poolwatch.core.health.fault_signs import is_silent, sighting
from poolwatch.core.health.findings import Finding
from poolwatch.core.model.fleet import Fleet, NodeState
from poolwatch.core.model.outcomes import FaultKind

# The rest are about the profile or the host, and keep no job from working.
_GRAVE = ("lost", "ecc", "throttling", "pcie", "nvlink", "power", "drift")
_DRIVER = "nvidia.com/cuda.driver"


class Fitness(NamedTuple):
    """`fit` is None where no fault is known, and no test has shown it sound."""

    fit: bool | None
    reasons: tuple[str, ...] = ()
    diagnostic: Diagnostic | None = None
    figures: Sequence[Figure] = ()

    @property
    def words(self) -> str:
        if self.fit is False:
            return f"not fit: {'; '.join(self.reasons)}"
        return "fit" if self.fit else f"not shown to be fit: {self.reasons[0]}" if self.reasons else "no fault is known"


class Tested:
    """The diagnostics of one cluster."""

    def __init__(self, runs: Iterable[Diagnostic] = ()) -> None:
        self.runs = sorted(runs, key=lambda run: run.at)
        self._figures, self._by_node = Figures(self.runs), dict[str, list[Diagnostic]]()
        for run in self.runs:
            self._by_node.setdefault(run.node, []).append(run)
        self._results = {node: self._measured(node) for node in self._by_node}
        # By node, why its diagnostics find it wanting.
        self.failures = {node: failures for node, (failures, _) in self._results.items() if failures}

    @property
    def nodes(self) -> Iterable[str]:
        return self._by_node

    def marked(self, fleet: Fleet) -> Fleet:
        unfit = frozenset(filter(fleet.nodes.__contains__, self.failures))
        return fleet if unfit == fleet.unfit else replace(fleet, unfit=unfit)

    def _measured(self, node: str) -> tuple[tuple[str, ...], Sequence[Figure]]:
        """What it has failed, and its last figures."""
        runs = self._by_node[node]
        # A short test measures nothing, and so does not take back what a longer one found.
        measured = next((run for run in runs[::-1] if any(test.figures for test in run.tests)), None)
        figures = self._figures.of(measured) if measured else []
        failures = [f"{run.name_of(t.gpu)} failed {t.name}" for run, t in standing_failures(runs)]
        # A slow link shows in several figures, and one tells of it.
        slow = {each.gpu: each.shortfall for each in figures[::-1] if each.shortfall}
        failures += (f"{measured.name_of(gpu)} has {text}" for gpu, text in [*slow.items()][::-1] if measured)
        return tuple(failures), figures

    def fitness(self, state: NodeState, at: float, findings: Iterable[Finding] = ()) -> Fitness:
        last = self._by_node[state.name][-1] if state.name in self._by_node else None
        failures, figures = self._results.get(state.name, ((), ()))
        grave = (each.text for each in findings if each.kind in _GRAVE and each.backend == state.name)
        if reasons := tuple(dict.fromkeys((*open_faults(state, at), *failures, *grave))):
            return Fitness(False, reasons, last, figures)
        return Fitness(last.passed if last else None, (last.doubt,) if last and last.doubt else (), last, figures)


def open_faults(state: NodeState, at: float) -> Iterator[str]:
    """A cordon is what a node is tested under."""
    signs = (sign for sign in sighting(state, at).signs if sign.kind != FaultKind.CORDONED)
    yield from (f"{sign.gpu}: {sign.text}" if sign.gpu else sign.text for sign in signs)
    levels = state.report.levels if state.report and not is_silent(state, at) else None
    yield from (
        f"{gpu}: throttled" for gpu, own in (levels.cards if levels else {}).items() if own.get("throttled", 0) > 0.5
    )


def driver_of(state: NodeState) -> str | None:
    labels, profile = state.host.node.labels if state.host.node else {}, state.report and state.report.profile
    parts = ".".join(filter(None, (labels.get(f"{_DRIVER}.{part}") for part in ("major", "minor", "rev"))))
    measured = (gpu.driver for gpu in (profile.gpus if profile else ()))
    return labels.get(f"{_DRIVER}-version.full") or parts or next(filter(None, measured), None)


def odd_drivers(fleet: Fleet) -> Mapping[str, str]:
    """By node, the driver that most of its pool has instead."""
    odd: dict[str, str] = {}
    for pool in fleet.pools:
        drivers = {state.name: driver for state in pool.nodes if (driver := driver_of(state))}
        for usual, _ in Counter(drivers.values()).most_common(1):
            odd |= {name: usual for name, driver in drivers.items() if driver != usual}
    return odd
