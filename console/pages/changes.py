"""What happened in the last hours."""

from collections.abc import Iterable

from poolwatch.console.pages.base import Navigator, TextPage
from poolwatch.console.wording.changes import change_lines
from poolwatch.console.wording.parts import Lines
from poolwatch.core.accounting.changes import Happening
from poolwatch.core.accounting.coverage import Covered
from poolwatch.engine.requests.changes import ListChanges
from poolwatch.widgets.keys import bindings, hints
from poolwatch.widgets.text import local_time, spans, toned, wrap

# The columns and lines that the text does not have.
_INDENT, _AROUND = 8, 4
_PERIODS = (3600, 4 * 3600, 8 * 3600, 16 * 3600, 86400, 3 * 86400, 7 * 86400)


class ChangesPage(TextPage):
    """The span ends at the moment on screen."""

    READS_HISTORY = True
    BINDINGS = bindings("toggle", "more", "less", "again")
    HINTS = hints(("toggle", "all or folded"), ("more less", "period"), ("copy", "copy"), ("again", "again"))

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._period, self._folded = 16 * 3600, True
        self._answers = self.worded(self._lines)

    def on_mount(self) -> None:
        self.action_again()

    def _lines(self, answer: Covered[list[Happening]]) -> Lines:
        gaps = [toned(gap, "warn") for gap in answer.coverage.about_gaps(lambda at: local_time(at, "%m-%d %H:%M"))]
        width, height = self.app.size
        rooms: Iterable[int | None] = range(height, 0, -1) if self._folded else [None]
        for room in rooms:
            lines = [*change_lines(answer, room), *gaps]
            if sum(len([*wrap(spans(line), width - _INDENT)]) for line in lines) <= height - _AROUND:
                break
        yield from lines

    def action_again(self) -> None:
        fleet = self.moment.fleet
        until = fleet.at if fleet.origin.replay else None
        self._answers.ask(ListChanges(self.moment.namespace, until=until, length=self._period))

    def action_other_way(self) -> None:
        self._folded = not self._folded
        self.action_again()

    def action_nudge(self, step: int) -> None:
        self._period = _PERIODS[max(0, min(_PERIODS.index(self._period) - step, len(_PERIODS) - 1))]
        self.action_again()
