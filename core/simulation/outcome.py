"""What came of a period's jobs, in one run or in fact."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from statistics import fmean, median

from msgspec import Struct

from poolwatch.core.simulation.past import PastJob

POINTS = 120
_SIZES = ((1, "1 GPU"), (4, "2-4 GPUs"), (8, "5-8 GPUs"), (64, "9-64 GPUs"), (2**40, "over 64 GPUs"))


class Waits(Struct, frozen=True):
    """A job that did not start counts with the time that it had waited when it left, or the period ended."""

    jobs: int = 0
    started: int = 0
    wait_mean_seconds: float | None = None
    wait_median_seconds: float | None = None
    wait_p95_seconds: float | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    waits: Waits
    by_team: Mapping[str, Waits]
    by_size: Mapping[str, Waits]
    # The share of the GPU-hours that were held, and what all of them cost.
    allocation: float | None
    gpu_hours: float
    cost: float | None = None
    # The mean number of GPUs that were waited for, in each equal part of the period.
    waiting: Sequence[float] = ()

    @property
    def mean_wait(self) -> float:
        """A period with no job is not played."""
        assert self.waits.wait_mean_seconds is not None
        return self.waits.wait_mean_seconds


def _waits(own: Sequence[tuple[float, bool]]) -> Waits:
    if not (waits := sorted(wait for wait, _ in own)):
        return Waits()
    return Waits(
        len(own), sum(started for _, started in own), fmean(waits), median(waits), waits[ceil(0.95 * len(own)) - 1]
    )


def outcome(
    starts: Iterable[tuple[PastJob, float | None]], held: float, gpu_hours: float, since: float, until: float
) -> Outcome:
    """`starts` are of the jobs that arrived in the period, and `held` is in GPU-seconds."""
    teams, sizes = (defaultdict[str, list[tuple[float, bool]]](list) for _ in range(2))
    width, waiting = (until - since) / POINTS, [0.0] * POINTS
    for job, start in starts:
        end, gpus = start or min(until, (job.end or until) if job.start is None else until), job.gpus
        entry = max(0.0, end - job.arrived), start is not None
        teams[job.team].append(entry)
        sizes[next(name for most, name in _SIZES if gpus <= most)].append(entry)
        for point in (
            range(int((job.arrived - since) // width), min(POINTS, ceil((end - since) / width))) if entry[0] else ()
        ):
            edge = since + point * width
            waiting[point] += gpus * (min(end, edge + width) - max(job.arrived, edge)) / width
    return Outcome(
        waits=_waits([entry for own in teams.values() for entry in own]),
        by_team={name: _waits(teams[name]) for name in sorted(teams)},
        by_size={name: _waits(sizes[name]) for _, name in _SIZES if name in sizes},
        allocation=held / 3600 / gpu_hours if gpu_hours else None,
        gpu_hours=gpu_hours,
        waiting=waiting,
    )
