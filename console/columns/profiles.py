"""The tables of profiles and of the cards in one."""

from poolwatch.console.wording.diagnostics import FIT_TONES, last_result
from poolwatch.core.health.findings import Finding
from poolwatch.core.health.fitness import Fitness, driver_of, odd_drivers
from poolwatch.core.model.fleet import NodeState
from poolwatch.core.model.gpus.profiles import Benchmark, GpuFacts, Profile
from poolwatch.core.words import UNKNOWN, age, number
from poolwatch.engine.moment import Moment
from poolwatch.widgets.columns import Column
from poolwatch.widgets.text import Cell, toned


def profile_of(state: NodeState) -> Profile | None:
    return state.report.profile if state.report else None


def profile_columns(moment: Moment) -> list[Column[NodeState]]:
    """All but the verdict come from labels where no agent has measured the node."""
    at, odd, findings = moment.fleet.at, odd_drivers(moment.fleet), dict[str, list[Finding]]()
    for finding in moment.findings:
        findings.setdefault(finding.backend, []).append(finding)
    known: dict[str, Fitness] = {}

    def fitness(state: NodeState) -> Fitness:
        if state.name not in known:
            known[state.name] = moment.tested.fitness(state, at, findings.get(state.name, ()))
        return known[state.name]

    def model(state: NodeState) -> str:
        return (profile.measured_class if (profile := profile_of(state)) else None) or state.first_pool or "-"

    def memory(state: NodeState) -> int:
        labelled = state.host.node.labels.get("nvidia.com/gpu.memory", "")[:9] if state.host.node else ""
        profile = profile_of(state)
        measured = (gpu.memory_bytes for gpu in (profile.gpus if profile else ()))
        return round(next(filter(None, measured), int(labelled) << 20 if labelled.isdecimal() else 0) / 2**30)

    def outages(state: NodeState) -> int:
        return len((moment.outages or {}).get(state.name, ()))

    def verdict(state: NodeState) -> Cell:
        found, notes = (
            fitness(state),
            [finding.text for finding in findings.get(state.name, ()) if finding.kind != "driver"],
        )
        notes += moment.doubts(state.name)
        notes += [f"its pool mostly has driver {odd[state.name]}"] if state.name in odd else []
        notes += ["its agent has no working NVML"] * bool(state.report and state.report.lacks_nvml)
        if notes and not found.reasons:
            return toned("; ".join([*["fit"] * bool(found.fit), *notes]), "warn")
        return toned(found.words, FIT_TONES[found.fit])

    def tested(state: NodeState) -> Cell:
        return last_result(run, at) if (run := fitness(state).diagnostic) else toned("never", "dim")

    def gravity(state: NodeState) -> tuple[bool, bool]:
        return fitness(state).fit is not False, not (
            state.name in findings or state.name in odd or moment.doubts(state.name)
        )

    return [
        Column("NODE", lambda s: s.name, least=15, name=True),
        Column("MODEL", model, rank=2, least=21, name=True),
        Column("MEMORY", lambda s: f"{memory(s)} GiB" if memory(s) else "-", True, memory, rank=5),
        Column("DRIVER", lambda s: toned(driver_of(s) or "-", "warn" * (s.name in odd)), rank=3),
        Column(
            "OUTAGES", lambda s: "?" if moment.outages is None else str(outages(s)), True, lambda s: -outages(s), rank=4
        ),
        Column("DIAGNOSTIC", tested, rank=1),
        Column("FITNESS", verdict, order=gravity, least=30, answer=True),
    ]


def _scaled(value: float | None, unit: float, pattern: str) -> str:
    return UNKNOWN if value is None else pattern.format(value / unit)


def _switch(on: bool | None) -> str:
    return UNKNOWN if on is None else "on" if on else "off"


def measured_columns(at: float) -> list[Column[Profile]]:
    """What a run of `poolwatch profile` measured."""
    return [
        Column("NODE", lambda p: p.backend + " (simulated)" * p.simulated),
        Column("CLASS", lambda p: p.measured_class or UNKNOWN),
        Column("GPUS", lambda p: number(len(p.gpus) if p.gpus or p.gpus_probed_at else None), True),
        Column("CORES", lambda p: number(p.cpu_cores), True),
        Column("MEMORY", lambda p: _scaled(p.memory_bytes, 1 << 30, "{:,.0f} GiB"), True),
        Column("CPU OPS/S", lambda p: _scaled((p.benchmark or Benchmark()).cpu_ops_per_sec, 1e6, "{:,.1f}M"), True),
        Column("MEM GB/S", lambda p: _scaled((p.benchmark or Benchmark()).mem_bytes_per_sec, 1e9, "{:,.1f}"), True),
        Column("AGE", lambda p: age(p.profiled_at, at), True),
    ]


def _link(generation: int | None, width: int | None) -> str:
    return " ".join(([f"gen{generation}"] if generation else []) + ([f"x{width}"] if width else [])) or UNKNOWN


def _condition(gpu: GpuFacts) -> Cell:
    errors = [f"{gpu.ecc_uncorrected} ECC errors"] if gpu.ecc_uncorrected else []
    return toned(", ".join(filter(None, (gpu.error, *errors, *(gpu.throttling or ())))), "warn")


def _slot(gpu: GpuFacts) -> str:
    """An idle card slows and narrows its link, so what it does now need not tell of the slot."""
    resting = gpu.link_may_rest and (gpu.pcie_width or 0) < (gpu.pcie_max_width or 0)
    return _link(gpu.pcie_max_generation, gpu.pcie_width) + " idle" * resting


_GPU_COLUMNS: list[Column[GpuFacts]] = [
    Column("GPU", lambda g: number(g.index)),
    Column("UUID", lambda g: g.uuid or UNKNOWN),
    Column("MODEL", lambda g: g.model or UNKNOWN),
    Column("MEMORY", lambda g: _scaled(g.memory_bytes, 1 << 30, "{:,.0f} GiB"), True),
    Column("DRIVER", lambda g: g.driver or UNKNOWN),
    Column("PCIE", _slot),
    Column("NOW", lambda g: _link(g.pcie_generation, g.pcie_width)),
    Column("WIDEST", lambda g: _link(None, g.pcie_max_width)),
    Column("NVLINKS", lambda g: number(g.nvlinks), True),
    Column("POWER", lambda g: _scaled(g.power_limit_watts, 1, "{:,.0f} W"), True),
    Column("MIG", lambda g: _switch(g.mig_enabled)),
    Column("ECC", lambda g: _switch(g.ecc_enabled)),
    Column("NOTE", _condition),
]


def gpu_columns(titles: str) -> list[Column[GpuFacts]]:
    by_title = {column.title: column for column in _GPU_COLUMNS}
    return [by_title[title] for title in titles.split()]
