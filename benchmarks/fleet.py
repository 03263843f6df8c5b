"""Fills a real control plane with a large GPU fleet, and measures Poolwatch, k9s and the plain download on it.

    python -m benchmarks.fleet [--nodes N ...] [--pods N] [--no-k9s] [--keep FOLDER] [--churn [MINUTES]]

Needs Linux. At the standard size, it exits with 1 if a figure misses its limit.
"""

import argparse
import math
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.rig import leaving, measures, programs
from benchmarks.rig.churn import Churn
from benchmarks.rig.layout import Layout, lay_out
from benchmarks.rig.machine import Machine
from benchmarks.rig.plane import Access, FilledPlane, download_seconds, json_bytes
from benchmarks.rig.readings import readings
from benchmarks.rig.terminal import Terminal
from tests.support.waiting import until

_STANDARD_NODES, _PODS_A_NODE = 2000, 15
_LONGEST_LOAD, _LONGEST_RUN = 600, 2700
# By then the first survey, the first forecast and the filling of the history are over.
_SETTLING = 45
_MOST_STOLEN, _TRIES = 0.03, 3
_MACHINE = Machine()


@dataclass
class Figures:
    """Times are in seconds, and `peak` in megabytes over the whole run."""

    again: list[float] = field(default_factory=list)
    counted: list[float] = field(default_factory=list)
    complete: list[float] = field(default_factory=list)
    peak: float = 0
    idle: measures.Idle = field(default_factory=lambda: measures.Idle(0, 0))
    keys: list[measures.Delays | None] = field(default_factory=list)
    events: list[measures.Delays | None] = field(default_factory=list)
    verdicts: list[measures.Delays | None] = field(default_factory=list)
    quits: list[float] = field(default_factory=list)


def say(subject: str, text: str) -> None:
    print(f"  {subject:<38}{text}  [{_MACHINE.since_last()}]", flush=True)


def _seconds(samples: list[float]) -> str:
    return f"{statistics.median(samples):.2f} s (median of {len(samples)}, {min(samples):.2f} to {max(samples):.2f})"


def _first_screens(contenders: list[programs.Program], starts: int) -> dict[str, Figures]:
    """In turns, because a shared machine changes speed from one minute to the next."""
    figures = {program.name: Figures() for program in contenders}
    for program in contenders * starts:
        with program.start() as terminal:
            own = figures[program.name]
            own.counted.append(terminal.wait_for(program.counted, _LONGEST_LOAD) - terminal.started)
            own.complete.append(terminal.wait_for(program.complete, _LONGEST_LOAD) - terminal.started)
    for name, each in figures.items():
        say(f"{name}, counts on screen", _seconds(each.counted))
        if each.complete != each.counted:
            say(f"{name}, with every verdict", _seconds(each.complete))
    return figures


def _second_starts(program: programs.Program, starts: int) -> list[float]:
    """Until the counts that the first start recorded are on screen, marked as such."""
    with program.start() as first:
        first.wait_for(program.complete, _LONGEST_LOAD)
        first.press("q")
        first.wait_for_end(_LONGEST_LOAD)
        until(lambda: programs.recorded_holders(first))
    found = []
    for _ in range(starts):
        with Terminal(first.command, first.environment) as terminal:
            shown = terminal.wait_for(lambda text: "AS RECORDED" in text and program.counted(text), _LONGEST_LOAD)
            found.append(shown - terminal.started)
    say("Poolwatch, a second start's screen", _seconds(found))
    return found


@contextmanager
def _idled(program: programs.Program, figures: Figures, idle: float) -> Iterator[Terminal]:
    with program.start() as terminal:
        terminal.wait_for(program.complete, _LONGEST_LOAD)
        terminal.listen(_SETTLING)
        figures.idle = quiet = measures.idle(terminal, idle)
        figures.peak = terminal.megabytes("VmHWM")
        say(f"{program.name}, peak memory", f"{figures.peak:,.0f} MB")
        say(f"{program.name}, idle", f"{quiet.cpu_share:.2%} of a core; {quiet.bytes_a_second:,.0f} bytes a second")
        yield terminal


def _spell(subject: str, measure: Callable[[], measures.Delays]) -> measures.Delays | None:
    """The first in which the host left the cores alone."""
    for _ in range(_TRIES):
        delays = measure()
        ranks = ", ".join(f"p{rank} {delays.percentile(rank) * 1000:.0f}" for rank in (50, 95, 99, 100))
        load = f"{delays.events_a_second:.0f} events a second; {delays.cpu_share:.0%} of a core"
        say(subject, f"{ranks} ms of {len(delays.samples)}; {load}")
        if _MACHINE.stolen_share <= _MOST_STOLEN:
            return delays
        print("    That spell is not judged: the host took too much of a core.")
    return None


def _under_load(terminal: Terminal, churn: Churn, figures: Figures, arguments: argparse.Namespace) -> None:
    if seconds := arguments.load:
        for view in measures.VIEWS:
            on = terminal, churn, view, seconds
            figures.keys.append(_spell(f"Key to screen, {view}", partial(measures.key_delays, *on)))
            figures.events.append(_spell(f"Event to screen, {view}", partial(measures.event_delays, *on)))
        verdicts = partial(measures.verdict_delays, terminal, churn, seconds)
        figures.verdicts.append(_spell("Event to verdict, Pending", verdicts))
        figures.peak = terminal.megabytes("VmHWM")
        say("Poolwatch, peak memory under load", f"{figures.peak:,.0f} MB")
    if arguments.churn:
        sizes, rate = measures.memory_under_churn(terminal, churn, arguments.churn)
        say(
            "Poolwatch, memory by the minute",
            f"{' '.join(f'{size:.0f}' for size in sizes)} MB; {rate:.0f} events a second",
        )


def _describe(access: Access, layout: Layout, starts: int) -> None:
    pods, nodes = json_bytes(access, "pods"), json_bytes(access, "nodes")
    each = f"{pods / len(layout.pods) / 1000:.1f} KB a pod, {nodes / len(layout.nodes) / 1000:.1f} KB a node"
    say("JSON", f"{(pods + nodes) / 1e6:,.0f} MB: {each}")
    pending, workloads = sum(not pod.node for pod in layout.pods), len({pod.workload for pod in layout.pods})
    say(
        "Fleet", f"{len(layout.holders):,} pods hold {layout.held:,} GPUs; {pending:,} pending; {workloads:,} workloads"
    )
    say("Plain download", _seconds([download_seconds(access) for _ in range(starts)]))


def _worst(spells: list[measures.Delays | None], rank: int) -> float:
    """One that could not be judged misses any limit."""
    return max(delays.percentile(rank) if delays else math.inf for delays in spells) * 1000


def _judge(ours: Figures, theirs: Figures | None) -> bool:
    least, most = [], [("Idle output, bytes a second", ours.idle.bytes_a_second, 1000, 100)]
    most.append(("From q to the prompt, worst, ms", max(ours.quits) * 1000, 1000, 200))
    if theirs:
        full = statistics.median(theirs.complete)
        least.append(("Second start, times sooner than k9s", full / statistics.median(ours.again), 15, 30))
        least.append(("Counts, times sooner than k9s", full / statistics.median(ours.counted), 8, 15))
        least.append(("Every verdict, times sooner than k9s", full / statistics.median(ours.complete), 5, 10))
        least.append(("Peak memory, times less than k9s", theirs.peak / ours.peak, 15, 30))
        least.append(("Idle CPU, times less than k9s", theirs.idle.cpu_share / ours.idle.cpu_share, 20, 100))
    loads = (
        ("Key to screen, worse p99, ms", ours.keys, 99, 50, 16),
        ("Event to screen, worse p95, ms", ours.events, 95, 250, 100),
        ("Event to verdict, p95, ms", ours.verdicts, 95, 2000, 500),
    )
    most += ((subject, _worst(spells, rank), *limits) for subject, spells, rank, *limits in loads if spells)
    if judged := [delays for _, spells, *_ in loads for delays in spells if delays]:
        enough = measures.RATE * 95 // 100
        least.append(("Lightest load, events a second", min(each.events_a_second for each in judged), enough, enough))
    print("Against the targets")
    passed = True
    for sign, rows in ((1, least), (-1, most)):
        for subject, figure, limit, aim in rows:
            within, on_aim = sign * figure >= sign * limit, sign * figure >= sign * aim
            verdict = "reaches the aim" if on_aim else "within the limit" if within else "MISSES THE LIMIT"
            print(f"  {subject:<38}{figure:,.1f}: {verdict} (limit {limit:,}, aim {aim})")
            passed = passed and within
    return passed


def _run(nodes: int, arguments: argparse.Namespace) -> bool:
    layout = lay_out(nodes, arguments.pods or nodes * _PODS_A_NODE)
    print(f"{nodes:,} nodes, {layout.gpus:,} GPUs, {len(layout.pods):,} pods", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="poolwatch-bench-") as folder,
        FilledPlane(Path(folder), layout, arguments.keep) as plane,
        Churn(plane.access, layout) as churn,
        readings(Path(folder, "metrics"), layout, _LONGEST_RUN) as prometheus,
    ):
        _describe(plane.access, layout, arguments.starts)
        poolwatch, k9s = programs.poolwatch(plane.access, layout, prometheus), programs.k9s(plane.access, layout)
        figures = _first_screens([poolwatch] if arguments.no_k9s else [k9s, poolwatch], arguments.starts)
        ours, theirs = figures[poolwatch.name], figures.get(k9s.name)
        ours.again = _second_starts(poolwatch, arguments.starts)
        if theirs:
            with _idled(k9s, theirs, arguments.idle):
                pass
        with _idled(poolwatch, ours, arguments.idle) as terminal:
            _under_load(terminal, churn, ours, arguments)
        for state, took in leaving.quit_delays(poolwatch, churn, layout):
            ours.quits.append(took)
            say(f"Quit, {state}", f"{took * 1000:.0f} ms")
    return (nodes, len(layout.pods)) != (_STANDARD_NODES, _STANDARD_NODES * _PODS_A_NODE) or _judge(ours, theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flag = parser.add_argument
    flag("--nodes", type=int, nargs="+", default=[_STANDARD_NODES], help="of 8 GPUs each; several sizes run in turn")
    flag("--pods", type=int, help=f"in all (default: {_PODS_A_NODE} a node)")
    flag("--no-k9s", action="store_true", help="leave k9s out")
    flag("--keep", type=Path, metavar="FOLDER", help="keep the filled etcd data here, and reuse it")
    flag("--starts", type=int, default=9, help="how often each is timed (default: 9)")
    flag("--idle", type=float, default=60, metavar="SECONDS", help="the idle spell (default: 60)")
    flag("--load", type=float, default=45, metavar="SECONDS", help="each spell of load; 0 skips them (default: 45)")
    flag("--churn", type=int, nargs="?", const=10, metavar="MINUTES", help="follow memory under churn (default: 10)")
    arguments = parser.parse_args()
    if min(arguments.nodes) < 100 or min(arguments.starts, arguments.idle) <= 0:
        parser.error("it takes at least 100 nodes, one start and some idle time")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(f"{os.cpu_count()} cores, {memory:.0f} GiB, {platform.machine()}, Python {platform.python_version()}")
    return 0 if all([_run(nodes, arguments) for nodes in arguments.nodes]) else 1  # noqa: C419 - every size runs


if __name__ == "__main__":
    sys.exit(main())
