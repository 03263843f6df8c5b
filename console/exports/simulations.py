"""A simulation in the forms of a report."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict

from poolwatch.console.exports import accounts_page
from poolwatch.console.exports.accounts import markdown_of, rounded
from poolwatch.console.exports.spreadsheet import cell_text
from poolwatch.console.wording.parts import Lines, section
from poolwatch.core.accounting.coverage import Coverage
from poolwatch.core.simulation.outcome import POINTS, Outcome, Waits
from poolwatch.core.simulation.replay import Replay
from poolwatch.core.words import UNKNOWN, duration, timestamp
from poolwatch.widgets.area import area
from poolwatch.widgets.columns import Column, tabulate
from poolwatch.widgets.text import local_time, toned

_WIDE, _HIGH = 60, 3
_NAMES = {"actual": "WHAT HAPPENED", "baseline": "BASELINE", "changed": "CHANGED"}


class Line(NamedTuple):
    name: str
    cells: Sequence[str]


def _usual(found: Replay) -> dict[str, Outcome]:
    """Of several runs, the one in the middle."""
    runs = {"actual": [found.actual], "baseline": found.baseline, "changed": found.changed}
    return {name: own[len(own) // 2] for name, own in runs.items() if own}


def _table(found: Replay) -> tuple[list[Column[Line]], list[Line]]:
    shown = _usual(found)

    def line(name: str, words: Callable[[Outcome], str]) -> Line:
        return Line(name, [*map(words, shown.values())])

    def mean_of(group: str, key: str) -> Line:
        return line(
            f"Mean wait, {key}", lambda each: duration(getattr(each, group).get(key, Waits()).wait_mean_seconds)
        )

    teams = sorted(found.actual.by_team, key=lambda team: -found.actual.by_team[team].jobs)
    lines = [
        line("Jobs started", lambda each: f"{each.waits.started:,} of {each.waits.jobs:,}"),
        line("Mean wait", lambda each: duration(each.waits.wait_mean_seconds)),
        line("Median wait", lambda each: duration(each.waits.wait_median_seconds)),
        line("One in twenty waits over", lambda each: duration(each.waits.wait_p95_seconds)),
        line("Allocation", lambda each: UNKNOWN if each.allocation is None else f"{each.allocation:.0%}"),
        line("GPU-hours on offer", lambda each: f"{each.gpu_hours:,.0f}"),
        *[line("Their cost", lambda each: UNKNOWN if each.cost is None else f"{each.cost:,.0f}")]
        * (found.actual.cost is not None),
        *(mean_of("by_size", size) for size in found.actual.by_size),
        *(mean_of("by_team", team) for team in teams),
    ]

    def column(number: int, name: str) -> Column[Line]:
        return Column(_NAMES[name], lambda each: each.cells[number], True)

    return [Column("", lambda each: each.name), *(column(*each) for each in enumerate(shown))], lines


def _range(runs: Sequence[Outcome]) -> list[float]:
    return [runs[end].mean_wait for end in (0, -1)]


def answer(found: Replay) -> str:
    shown = _usual(found)
    before = duration(shown["baseline"].waits.wait_mean_seconds)
    if "changed" not in shown:
        return f"Played again as the cluster was, the mean wait is {before}."
    (low, high), (least, most) = _range(found.baseline), _range(found.changed)
    after = duration(shown["changed"].waits.wait_mean_seconds)
    if least <= high and low <= most:
        return f"With {found.change}, the mean wait does not change by more than chance does: {after} against {before}."
    return f"With {found.change}, the mean wait would have been {after} instead of {before}."


def notes(found: Replay, coverage: Coverage) -> Iterator[str]:
    real, played = (_usual(found)[name].mean_wait for name in ("actual", "baseline"))
    far = max(real, played) > 2 * min(real, played) + 60
    yield (
        f"The baseline gives a mean wait of {duration(played)}, and the real one was {duration(real)}. "
        + (
            "They are far apart, so trust only a change's direction."
            if far
            else "Trust a change as far as these agree."
        )
    )
    ranges = (
        f"{duration(_range(runs)[0])} to {duration(_range(runs)[1])} {name}"
        for name, runs in (("in the baseline", found.baseline), ("with the change", found.changed))
        if runs
    )
    yield f"Over {len(found.baseline)} seeded runs, the mean wait ranges from {', and '.join(ranges)}."
    yield (
        "The same jobs arrive at the same times, though people would submit more to a"
        " larger cluster. The queues are today's."
    )
    if found.actual.cost is None:
        yield "For costs, give each pool a price under [prices] in the settings."
    if coverage.gaps and not coverage.one_moment:
        yield (
            "Jobs may be missing: nothing is known of"
            f" {duration(sum(end - start for start, end in coverage.gaps))} of the period."
        )


def _title(found: Replay, cluster: str, clock: Callable[[float], str] = timestamp) -> str:
    return f"The jobs of {cluster}, played again from {clock(found.since)} to {clock(found.until)}"


def _charted(found: Replay) -> tuple[dict[str, Outcome], float]:
    shown = dict([*_usual(found).items()][-2:])
    return shown, max(1, *(value for each in shown.values() for value in each.waiting))


def lines(found: Replay, coverage: Coverage, cluster: str) -> Lines:
    trust, *others = notes(found, coverage)
    title = _title(found, cluster, lambda at: local_time(at, "%d %b %H:%M %Z"))
    yield from (toned(answer(found), "bold"), trust, toned(title, "dim"), "")
    yield from tabulate(*_table(found))
    yield from section("GPUS WAITED FOR")
    shown, top = _charted(found)
    for (name, each), tone in zip(shown.items(), ("warn", "accent"), strict=True):
        labels = (f"{name:<9}{top:>6,.0f}", *[""] * (_HIGH - 2), "0")
        yield from (
            [(f"{label:>15} ┤", "dim"), *row]
            for label, row in zip(labels, area(each.waiting, top, _WIDE, _HIGH, tone), strict=True)
        )
    start, end = (local_time(at, "%d %b %H:%M") for at in (found.since, found.until))
    yield from (toned(f"{'':17}{start}{end:>{_WIDE - len(start)}}", "dim"), "")
    yield from (toned(note, "dim") for note in others)


def markdown(found: Replay, coverage: Coverage, cluster: str, simulated: bool) -> str:
    return markdown_of(_title(found, cluster), simulated, *_table(found), [answer(found), *notes(found, coverage)])


def page(found: Replay, coverage: Coverage, cluster: str, simulated: bool) -> str:
    (shown, top), escape = _charted(found), accounts_page.text
    key = " ".join(f"<span class={tone}>■ {name}</span>" for name, tone in zip(shown, ("idle", "busy"), strict=True))
    body = [f"<p><b>{escape(answer(found))}</b></p><h2>GPUs waited for</h2><p>{key}</p>"]
    body += ['<svg role="img" aria-label="GPUs waited for over time" viewBox="0 0 900 190">']
    for each, tone in zip(shown.values(), ("idle", "busy"), strict=True):
        points = " ".join(
            f"{60 + 840 * n / (POINTS - 1):.1f},{165 - 160 * value / top:.1f}" for n, value in enumerate(each.waiting)
        )
        body += [f'<polyline class="{tone}" style="fill:none;stroke:currentColor;stroke-width:2" points="{points}"/>']
    labels = (
        (52, 14, "end", f"{top:,.0f}"),
        (52, 168, "end", "0"),
        (60, 186, "start", accounts_page.date(found.since)),
        (900, 186, "end", accounts_page.date(found.until)),
    )
    body += [
        *(f'<text x="{x}" y="{y}" text-anchor="{anchor}">{label}</text>' for x, y, anchor, label in labels),
        "</svg>",
    ]
    body += accounts_page.table(*_table(found), totals=0)
    return accounts_page.document(
        f"The jobs of {cluster}, played again",
        accounts_page.period(found.since, found.until),
        simulated,
        body,
        notes(found, coverage),
    )


def _figures(each: Outcome) -> dict[str, Any]:
    return rounded(asdict(each.waits) | {"allocation": each.allocation, "gpu_hours": each.gpu_hours, "cost": each.cost})


def document(found: Replay, coverage: Coverage, cluster: str, simulated: bool) -> dict[str, Any]:
    def part(name: str, each: Outcome) -> dict[str, Any]:
        groups = {
            key: [{"name": n} | rounded(asdict(w)) for n, w in getattr(each, key).items()]
            for key in ("by_team", "by_size")
        }
        runs = {} if name == "actual" else {"runs": [*map(_figures, getattr(found, name))]}
        return _figures(each) | groups | runs

    period = {"cluster": cluster, "since": timestamp(found.since), "until": timestamp(found.until)}
    parts = dict.fromkeys(_NAMES) | {name: part(name, each) for name, each in _usual(found).items()}
    return (
        period
        | {"simulated": simulated, "change": str(found.change) or None}
        | parts
        | {"notes": [*notes(found, coverage)]}
    )


def spreadsheet(found: Replay, simulated: bool) -> str:
    rows: list[dict[str, Any]] = []
    for name, each in _usual(found).items():
        groups = [("all", "", _figures(each))]
        groups += (
            (key, n, rounded(asdict(w))) for key in ("team", "size") for n, w in getattr(each, f"by_{key}").items()
        )
        blank = dict.fromkeys(_figures(each))
        rows += (
            {"run": name, "by": by, "name": n} | blank | figures | {"simulated": simulated} for by, n, figures in groups
        )
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([rows[0], *(map(cell_text, row.values()) for row in rows)])
    return out.getvalue()
