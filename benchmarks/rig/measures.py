"""Each measure, read from a program's terminal and from the kernel's accounts of it."""

import itertools
import math
import random
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.rig.churn import PROBE_SLOTS, Churn, Probing, held_after, probe_name, waiter_name
from benchmarks.rig.layout import PROBE_POOL
from benchmarks.rig.terminal import Terminal

RATE = 200
VIEWS = ("Overview", "Placements")
_VIEW_KEYS = {"Overview": "1", "Placements": "3", "Pending": "4"}
_WARM_UP = 3.0
# The cursor walks down this many rows and up again. On both views they are rows that churn does not remove.
_WALK = 6
_PROBE_NAME = re.compile(r"probe-\d{6}")
# The row of a waiting probe with its verdict. It fits for as long as churn has a pod off a whole node.
_JUDGED_WAITER = re.compile(r"^.default/(waiter-\d{6}) .* (?:fragmentation|fits) ", re.MULTILINE)
_PROBE_ROW = re.compile(rf"^\W*{PROBE_POOL} .* (\d+)/{PROBE_SLOTS} ", re.MULTILINE)


@dataclass(frozen=True)
class Idle:
    cpu_share: float
    bytes_a_second: float


@dataclass(frozen=True)
class Delays:
    """In seconds. Whatever never reached the screen has an infinite delay."""

    samples: list[float]
    events_a_second: float
    cpu_share: float

    def percentile(self, rank: float) -> float:
        return sorted(self.samples)[math.ceil(len(self.samples) * rank / 100) - 1]


def idle(terminal: Terminal, seconds: float) -> Idle:
    cpu, received = terminal.cpu_seconds(), terminal.received
    terminal.listen(seconds)
    return Idle((terminal.cpu_seconds() - cpu) / seconds, (terminal.received - received) / seconds)


def _show(terminal: Terminal, view: str) -> None:
    terminal.press(_VIEW_KEYS[view])
    terminal.listen(2)
    terminal.catch_up()
    if f"[{_VIEW_KEYS[view]} {view}]" not in terminal.text:
        raise RuntimeError(f"{view} did not open:\n{terminal.text}")


def _cursor(terminal: Terminal) -> int | None:
    rows = [y for y, line in enumerate(terminal.lines) if line.startswith("▸")]
    return rows[0] if len(rows) == 1 else None


def _match(terminal: Terminal, sent: Sequence[tuple[int, float]], shown: Callable[[int], bool]) -> list[float]:
    """A screen that shows one step also answers those before it. Of several that it could show, take the oldest."""
    waiting, delays = deque(sent), list[float]()
    last: int | None = None
    for at in terminal.replay():
        if last is not None and shown(last):
            continue
        asked = itertools.takewhile(lambda step, at=at: step[1] < at, waiting)  # type: ignore[misc]
        for _ in range(next((count for count, (value, _) in enumerate(asked, 1) if shown(value)), 0)):
            last, since = waiting.popleft()
            delays.append(at - since)
    return delays + [math.inf] * len(waiting)


def key_delays(terminal: Terminal, churn: Churn, view: str, seconds: float) -> Delays:
    """Keys go out about ten a second, answered or not, so that a stall counts for each one that it delays."""
    _show(terminal, view)
    top = _cursor(terminal)
    assert top is not None, terminal.text
    churn.start(RATE)
    terminal.listen(_WARM_UP)
    chance, sent = random.Random(0), []
    started, cpu = time.monotonic(), terminal.cpu_seconds()
    while time.monotonic() < started + seconds:
        for step in range(1, 2 * _WALK + 1):
            sent.append((top + min(step, 2 * _WALK - step), terminal.press("j" if step <= _WALK else "k")))
            terminal.listen(chance.uniform(0.05, 0.15))
    share = (terminal.cpu_seconds() - cpu) / (time.monotonic() - started)
    terminal.listen(1)
    rate = churn.stop().events_a_second
    return Delays(_match(terminal, sent, lambda row: _cursor(terminal) == row), rate, share)


def event_delays(terminal: Terminal, churn: Churn, view: str, seconds: float) -> Delays:
    """From just before a pod is written to etcd, until its pool's count or its own row is on the screen."""

    def counted(serial: int) -> bool:
        row = _PROBE_ROW.search(terminal.text)
        return row is not None and int(row[1]) == held_after(serial)

    def listed(serial: int) -> bool:
        return max(_PROBE_NAME.findall(terminal.text), default="") == probe_name(serial)

    _show(terminal, view)
    return _probed(terminal, churn, "holders", seconds, counted if view == "Overview" else listed)


def verdict_delays(terminal: Terminal, churn: Churn, seconds: float) -> Delays:
    """From just before a waiting pod is written to etcd, until its row shows its verdict."""

    def judged(serial: int) -> bool:
        return max(_JUDGED_WAITER.findall(terminal.text), default="") == waiter_name(serial)

    _show(terminal, "Pending")
    terminal.press("/waiter\r")
    terminal.listen(1)
    delays = _probed(terminal, churn, "waiters", seconds, judged)
    terminal.press("\x1b")  # Another spell would add to the filter.
    terminal.listen(1)
    return delays


def _probed(terminal: Terminal, churn: Churn, probing: Probing, seconds: float, shown: Callable[[int], bool]) -> Delays:
    churn.start(RATE, probing)
    cpu = terminal.cpu_seconds()
    terminal.listen(seconds + _WARM_UP)
    share, ended = (terminal.cpu_seconds() - cpu) / (seconds + _WARM_UP), time.monotonic()
    terminal.listen(_WARM_UP)  # The last probes that count are answered under load too.
    outcome = churn.stop()
    delays = _match(terminal, outcome.probes, shown)
    samples = [delay for delay, (_, sent) in zip(delays, outcome.probes, strict=True) if sent < ended]
    return Delays(samples, outcome.events_a_second, share)


def memory_under_churn(terminal: Terminal, churn: Churn, minutes: int) -> tuple[list[float], float]:
    """Resident megabytes at the start and after each minute, and the events a second."""
    _show(terminal, "Overview")
    churn.start(RATE)
    sizes = [terminal.megabytes("VmRSS")]
    for _ in range(minutes):
        terminal.listen(60)
        sizes.append(terminal.megabytes("VmRSS"))
    return sizes, churn.stop().events_a_second
