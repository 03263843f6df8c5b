"""Waiting pods: why each waits, and the plan that would seat it."""

import shlex
from collections.abc import Callable, Sequence

from textual.app import ComposeResult

from poolwatch.console.columns.pending import pending_columns
from poolwatch.console.flags.typed_requests import typed_request
from poolwatch.console.pages.base import WORKING, Inspector, Latest, Navigator, Page, TextPage
from poolwatch.console.wording import answers
from poolwatch.console.wording.parts import commands_in
from poolwatch.core.diagnosis.analysis import Analyst
from poolwatch.core.diagnosis.explain import explain, find_waiting
from poolwatch.core.diagnosis.seating import plan_pod
from poolwatch.core.diagnosis.trial import would_fit
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import Fleet, Waiting
from poolwatch.core.model.records import Key
from poolwatch.core.planning.plans import Plan
from poolwatch.core.wording.verdicts import summary
from poolwatch.widgets.keys import bindings, hints
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import Cell, local_time, plain, toned

_ONE_LINE_FROM = 150
JOB_HINT = "GPUs, then any of cpu=16 memory=64Gi pool=NAME ns=NAME"


class PlanPage(TextPage):
    """A plan stands still while it is read and carried out."""

    BINDINGS = bindings("again")
    HINTS = hints(("copy", "copy the commands"), ("again", "work it out again"))

    def __init__(self, navigator: Navigator, make: Callable[[Fleet, Analyst], Plan]) -> None:
        super().__init__(navigator)
        self._make = make

    def on_mount(self) -> None:
        self.action_again()

    def action_again(self) -> None:
        fleet = self.moment.fleet
        made = toned(f"For the fleet as it was at {local_time(fleet.at)}.", "dim")

        def lines(analyst: Analyst) -> list[Cell]:
            headline, *rest = answers.the_plan(self._make(fleet, analyst))
            return [headline, made, *rest]

        self.answers.compute(lines)


def _plan_for(navigator: Navigator, pod: Key) -> PlanPage:
    return PlanPage(navigator, lambda fleet, analyst: plan_pod(fleet, analyst, find_waiting(fleet, *pod)))


class WaitingPage(TextPage):
    BINDINGS = bindings("moves")
    HINTS = hints(("moves", "moves that seat it"), ("copy", "copy the remedy"))

    def __init__(self, navigator: Navigator, subject: str) -> None:
        super().__init__(navigator)
        namespace, _, name = subject.partition("/")
        self._pod = (namespace, name)

    def update(self) -> None:
        fleet = self.moment.fleet
        self.answers.compute(
            lambda analyst: [*answers.why_it_waits(explain(fleet, analyst, find_waiting(fleet, *self._pod)), fleet.at)]
        )

    async def action_moves(self) -> None:
        await self.navigator.open(_plan_for(self.navigator, self._pod))

    action_choose = action_moves


class FitPage(TextPage):
    """Whether a job would start, described as the prompt asks."""

    def __init__(self, navigator: Navigator, job: str) -> None:
        super().__init__(navigator)
        try:
            gpus, *words = shlex.split(job)
            self._asked = dict(word.split("=", 1) for word in words)
            self._gpus = int(gpus)
            self._requests: dict[str, int] = {
                name: typed_request(name, self._asked[name]) for name in ("cpu", "memory") if name in self._asked
            }
            if not 0 < self._gpus <= 1_000_000 or self._asked.keys() - {"cpu", "memory", "pool", "ns"}:
                raise ValueError
        except ValueError:
            raise PoolwatchError(f"Cannot read {job!r}: give the number of {JOB_HINT}") from None

    def update(self) -> None:
        fleet, pool, namespace = (
            self.moment.fleet,
            self._asked.get("pool"),
            self._asked.get("ns", self.moment.namespace),
        )
        self.answers.compute(
            lambda analyst: [
                *answers.whether_it_fits(would_fit(fleet, analyst, self._gpus, self._requests, pool, namespace))
            ]
        )


class Pending(Page):
    BINDINGS = bindings("moves")
    HINTS = hints(
        ("open", "explain"),
        ("moves", "moves"),
        ("copy", "copy remedy"),
        ("fit", "would it fit"),
        ("filter", "filter"),
        ("sort", "sort"),
    )

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self.table: RowTable[Waiting] = RowTable(lambda waiting: waiting.pod.key, self._searched_pod)
        self.inspector = Inspector()
        self._gist: Sequence[Cell] = ()
        self._about: Key | None = None
        self._gists: Latest[tuple[Key, list[Cell]]] = Latest(self, self._show_gist)

    def compose(self) -> ComposeResult:
        yield from (self.table, self.inspector)

    def _searched_pod(self, waiting: Waiting) -> str:
        verdict = self.moment.analysis.verdicts.get(waiting.pod.key)
        why = f"{verdict.verdict} {summary(verdict)}" if verdict else ""
        return f"{'/'.join(waiting.pod.key)} {waiting.workload} {why}"

    def update(self) -> None:
        none = self.no_pods("No GPU pod is waiting. Press n to ask whether a job would fit.")
        *columns, why = pending_columns(self.moment)
        narrow = self.app.size.width < _ONE_LINE_FROM
        self.table.below = (lambda waiting: toned(plain(why.cell(waiting)), "dim")) if narrow else None
        self.table.show(columns if narrow else [*columns, why], self.moment.pending(), none)

    def on_resize(self) -> None:
        self.update()

    def inspect(self) -> None:
        waiting, fleet = self.table.selected, self.moment.fleet
        about = waiting.pod.key if waiting else None
        if about != self._about:
            self._about, self._gist = about, [WORKING] * (waiting is not None)
        self.inspector.show(self._gist, max(3, min(12, self.app.size.height // 3)))
        if waiting:
            self._gists.compute(lambda analyst: (waiting.pod.key, [*answers.gist(explain(fleet, analyst, waiting))]))

    def _show_gist(self, found: tuple[Key, list[Cell]] | PoolwatchError) -> None:
        if not isinstance(found, PoolwatchError) and found[0] == self._about:
            self._gist = found[1]
            self.inspector.show(self._gist)

    async def action_choose(self) -> None:
        if waiting := self.table.selected:
            await self.navigator.follow("pending", "/".join(waiting.pod.key))

    async def action_moves(self) -> None:
        if waiting := self.table.selected:
            await self.navigator.open(_plan_for(self.navigator, waiting.pod.key))

    def clipboard(self) -> str | None:
        return "\n".join(commands_in(self._gist)) or None

    def pool(self) -> str | None:
        verdict = self.moment.analysis.verdicts.get(self._about) if self._about else None
        return verdict.pool if verdict else None
