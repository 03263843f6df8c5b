"""A node's profile in full."""

from collections.abc import Sequence

from poolwatch.console.prose.parts import Lines, fact, facts, section
from poolwatch.core.findings import Finding, changes
from poolwatch.core.fleet import NodeState
from poolwatch.core.profiles import GpuFacts, Profile
from poolwatch.core.quantity import size_in_bytes
from poolwatch.core.words import UNKNOWN, age
from poolwatch.widgets.columns import Column, tabulate
from poolwatch.widgets.text import Cell, local_time, toned

NO_AGENT = "To profile nodes, install the agent: kubectl apply -f deploy/agent.yaml"


def _known(value: object, unit: str = "") -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "?" if value is None else f"{value:g}{unit}" if isinstance(value, float) else f"{value}{unit}"


def _size(count: int | None) -> str:
    return UNKNOWN if count is None else size_in_bytes(count)


def _condition(gpu: GpuFacts) -> Cell:
    errors = [f"{gpu.ecc_uncorrected} ECC errors"] if gpu.ecc_uncorrected else []
    return toned(", ".join(filter(None, (gpu.error, *errors, *(gpu.throttling or ())))), "warn")


_LINKS: list[Column[GpuFacts]] = [
    Column("GPU", lambda g: _known(g.index), True),
    Column("MEMORY", lambda g: _size(g.memory_bytes), True),
    Column("PCIE NOW", lambda g: f"{_known(g.pcie_generation)} x{_known(g.pcie_width)}"),
    Column("AT MOST", lambda g: f"{_known(g.pcie_max_generation)} x{_known(g.pcie_max_width)}"),
    Column("NVLINKS", lambda g: _known(g.nvlinks), True),
    Column("POWER", lambda g: _known(g.power_limit_watts, " W"), True),
    Column("MIG", lambda g: _known(g.mig_enabled)),
    Column("ECC", lambda g: _known(g.ecc_enabled)),
    Column("", _condition),
]
_NAMES: list[Column[GpuFacts]] = [
    _LINKS[0],
    Column("UUID", lambda g: g.uuid or UNKNOWN),
    Column("MODEL", lambda g: g.model or UNKNOWN),
    Column("DRIVER", lambda g: g.driver or UNKNOWN),
]


def change_of(state: NodeState, at: float) -> str | None:
    """None if there is no earlier profile to compare with."""
    report = state.report
    if not (report and report.profile and report.previous_profile):
        return None
    found = "; ".join(changes(report.previous_profile, report.profile)) or "no change"
    return f"{found} since the profile of {age(report.previous_profile.profiled_at, at)} ago"


def _speeds(profile: Profile) -> str:
    if profile.benchmark is None:
        return UNKNOWN
    cpu, memory = profile.benchmark.cpu_ops_per_sec, profile.benchmark.mem_bytes_per_sec
    return f"CPU {_known(cpu and round(cpu / 1e6, 1))} Mops, memory {_known(memory and round(memory / 1e9, 1))} GB/s"


def about_profile(state: NodeState, found: Sequence[Finding], at: float) -> Lines:
    profile = state.report.profile if state.report else None
    if profile is None:
        yield [(state.name, "bold"), " has no profile."]
        yield "Press p to measure it." if state.can_be_profiled else NO_AGENT
        return
    when = f"{local_time(profile.profiled_at)}, {age(profile.profiled_at, at)} ago" if profile.profiled_at else UNKNOWN
    yield [
        (state.name, "bold"),
        f" measures as {profile.measured_class or UNKNOWN}",
        (" (simulated)" * profile.simulated, "warn"),
    ]
    yield fact("Profiled", when)
    if profile.reported_class:
        yield fact("Reported", f"as {profile.reported_class}")
    yield from facts("Findings", [toned(finding.text, "warn") for finding in found] or ["none"])
    yield fact("Changed", change_of(state, at) or "there is no earlier profile")
    yield fact("CPU", f"{_known(profile.cpu_cores)} cores" + (f", {profile.cpu_model}" if profile.cpu_model else ""))
    yield fact("Memory", f"{_size(profile.memory_bytes)}, with {_size(profile.disk_bytes)} of disk")
    yield fact("Benchmark", _speeds(profile))
    if not profile.gpus:
        yield from section("No GPU was found." if profile.gpus_probed_at else "The GPUs were not looked at.")
    for columns in (_LINKS, _NAMES) if profile.gpus else ():
        yield ""
        yield from tabulate(columns, profile.gpus)
