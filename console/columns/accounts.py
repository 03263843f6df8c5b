"""The table of a report, and what must be said beside it."""

from collections.abc import Callable, Iterator

from poolwatch.core.accounting.report import COMPARABLE, Report, Row
from poolwatch.core.words import UNKNOWN, duration, some, timestamp
from poolwatch.widgets.columns import Column


def _hours(value: float) -> str:
    return f"{value:,.1f}"


def account_columns(report: Report) -> list[Column[Row]]:
    def figure(title: str, field: str, rank: int, shown: Callable[[float], str] = _hours) -> Column[Row]:
        def cell(row: Row) -> str:
            return UNKNOWN if (value := getattr(row, field)) is None else shown(value)

        return Column(title, cell, True, lambda row: -(getattr(row, field) or 0), rank)

    total, priced = report.total, report.total.cost is not None or report.unpriced_pools
    return [
        Column(report.by.removeprefix("label:").upper(), lambda row: row.name, least=14, name=True),
        figure("GPU-H", "gpu_hours", 0),
        *[figure("SLICE-H", "slice_hours", 6)] * bool(total.slice_hours),
        *[figure("SHARE-H", "share_hours", 6)] * bool(total.share_hours),
        figure("IDLE", "idle_hours", 0),
        figure("RANK WAIT", "rank_wait_hours", 2),
        figure("FAULTS", "fault_hours", 1),
        figure("WAIT P50", "wait_median_seconds", 3, duration),
        figure("P95", "wait_p95_seconds", 5, duration),
        *[figure("COST", "cost", 0, "{:,.2f}".format)] * bool(priced),
        *[figure("CHANGE", "change", 4, "{:+.0%}".format)] * (total.previous_gpu_hours is not None),
    ]


def _share(value: float) -> str:
    """Rounded down, so that only all of it reads as 100%."""
    return f"{int(value * 1000 + 1e-6) / 10:g}%"


def coverage(report: Report) -> str:
    measured = "" if report.measured is None else f", and {_share(report.measured)} of its GPU-hours measured"
    return f"{_share(report.watched)} of this period was watched{measured}."


def caveats(report: Report) -> Iterator[str]:
    total = report.total
    if total.uncertain_hours >= 0.05:
        yield f"Up to {_hours(total.uncertain_hours)} GPU-hours may not have been held: nothing saw their release."
    if report.tracked_since and report.since + 60 < report.tracked_since < report.until:
        yield f"Faults, idleness and waits are recorded since {timestamp(report.tracked_since)}."
    if report.unpriced_pools:
        yield f"[prices] in the settings lacks {some(report.unpriced_pools, 5)}, so those costs are unknown."
    elif total.cost is None:
        yield "For costs, give each pool a price under [prices] in the settings."
    if report.previous_watched < COMPARABLE:
        yield f"No change is given: {_share(report.previous_watched)} of the period before was watched."
