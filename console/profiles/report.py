"""Prints profiles, their findings and what changed."""

from collections.abc import Iterator

from poolwatch.console.exports.document import profile_json
from poolwatch.console.output import print_json, print_lines, print_table
from poolwatch.console.profiles.gather import Survey
from poolwatch.core.findings import changes
from poolwatch.core.profiles import Benchmark, GpuFacts, Profile
from poolwatch.core.words import UNKNOWN, age, number

_HOST = ("NODE", "CLASS", "GPUS", "CORES", "MEMORY", "CPU OPS/S", "MEM GB/S", "AGE")
_CARD = ("GPU", "UUID", "MEMORY", "DRIVER", "PCIE", "NVLINKS", "POWER", "MIG", "ECC")


def show(survey: Survey, form: str, ascii_only: bool | None) -> None:
    if form == "json":
        print_json([profile_json(profile) | _notes(survey, profile) for profile in survey.profiles])
        return
    rows = [[*_host_row(profile, survey.at)] for profile in survey.profiles]
    print_table(_HOST, rows, right=_HOST[2:])
    if len(survey.profiles) == 1 and (gpus := survey.profiles[0].gpus):
        print_lines([""])
        print_table(_CARD, [[*_card_row(gpu)] for gpu in gpus], right=("MEMORY", "NVLINKS", "POWER"))
    notes = [(profile.backend, _notes(survey, profile)) for profile in survey.profiles]
    for key, title in (("findings", "FINDINGS"), ("changes", "SINCE THE PREVIOUS PROFILE")):
        if lines := [f"{name}: {text}" for name, found in notes for text in found[key]]:
            print_lines(["", title, *lines], ascii_only)


def _notes(survey: Survey, profile: Profile) -> dict[str, list[str]]:
    previous = survey.previous.get(profile.backend)
    return {
        "findings": [finding.text for finding in survey.findings if finding.backend == profile.backend],
        "changes": list(changes(previous, profile)) if previous else [],
    }


def _scaled(value: float | None, unit: float, pattern: str) -> str:
    return UNKNOWN if value is None else pattern.format(value / unit)


def _switch(on: bool | None) -> str:
    return UNKNOWN if on is None else "on" if on else "off"


def _host_row(profile: Profile, at: float) -> Iterator[str]:
    benchmark = profile.benchmark or Benchmark()
    yield profile.backend + " (simulated)" * profile.simulated
    yield profile.measured_class or UNKNOWN
    yield number(len(profile.gpus) if profile.gpus or profile.gpus_probed_at else None)
    yield number(profile.cpu_cores)
    yield _scaled(profile.memory_bytes, 1 << 30, "{:,.0f} GiB")
    yield _scaled(benchmark.cpu_ops_per_sec, 1e6, "{:,.1f}M")
    yield _scaled(benchmark.mem_bytes_per_sec, 1e9, "{:,.1f}")
    yield age(profile.profiled_at, at)


def _card_row(gpu: GpuFacts) -> Iterator[str]:
    link = [f"gen{gpu.pcie_max_generation}"] * bool(gpu.pcie_max_generation)
    link += [f"x{gpu.pcie_width}"] * bool(gpu.pcie_width)
    yield number(gpu.index)
    yield gpu.uuid or UNKNOWN
    yield _scaled(gpu.memory_bytes, 1 << 30, "{:,.0f} GiB")
    yield gpu.driver or UNKNOWN
    yield " ".join(link) or UNKNOWN
    yield number(gpu.nvlinks)
    yield _scaled(gpu.power_limit_watts, 1, "{:,.0f} W")
    yield _switch(gpu.mig_enabled)
    yield _switch(gpu.ecc_enabled)
