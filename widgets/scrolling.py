"""Widgets that the arrow keys move through."""

from collections.abc import Iterable

from textual import events

from poolwatch.widgets.canvas import Canvas, scroll_marks
from poolwatch.widgets.filters import LabelsOf, matches
from poolwatch.widgets.keys import SCROLLING, bindings
from poolwatch.widgets.names import without_domains
from poolwatch.widgets.text import Cell, Span, fit, plain, spans, wrap

_FAR = 1 << 40


class Scrolling(Canvas, can_focus=True):
    BINDINGS = bindings(*SCROLLING)

    def __init__(self) -> None:
        super().__init__()
        self.wanted = ""
        self.labels_of: LabelsOf = lambda row: None
        self.first = 0

    def move(self, lines: int) -> bool:
        """Returns False if it was at that end already."""
        raise NotImplementedError

    def narrow(self, wanted: str) -> None:
        """Shows only what matches."""
        raise NotImplementedError

    def let_go(self) -> None:
        """Keeps only its place, until it is next given something to show."""

    def action_step(self, lines: int) -> None:
        if not self.move(lines) and self.parent:
            # At its end, the cursor goes on into the next pane.
            panes = [pane for pane in self.parent.children if pane is self or (pane.focusable and pane.display)]
            if 0 <= (index := panes.index(self) + lines) < len(panes):
                self.screen.set_focus(panes[index], scroll_visible=False)

    def action_page(self, pages: int) -> None:
        self.move(pages * max(1, self.size.height - 2))

    def action_end(self, side: int) -> None:
        self.move(side * _FAR)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-3)

    def scroll_to_show(self, index: int, height: int, total: int) -> None:
        self.first = max(0, min(max(self.first, index - height + 1), index, total - height))

    def framed(self, lines: list[list[Span]], width: int, height: int, total: int) -> list[list[Span]]:
        marks = scroll_marks(self.first, height, total)
        return [[*fit(line, width - 1), mark] for line, mark in zip(lines, marks, strict=False)]


class Prose(Scrolling):
    """Wrapped text. With `snug` it takes no more height than it needs, up to that share of the screen."""

    def __init__(self, snug: float | None = None) -> None:
        super().__init__()
        self.lines: list[Cell] = []
        # Whether nodes are shown without their domains. Commands keep them, and so does what is copied.
        self.brief = False
        self._snug = snug
        self._wrapped: list[list[Span]] = []
        self._width = 0

    def show(self, lines: Iterable[Cell]) -> None:
        if (listed := list(lines)) != self.lines:
            self.lines = listed
            self.narrow(self.wanted)

    def narrow(self, wanted: str) -> None:
        self.wanted = wanted
        self._wrap(self.size.width or self.app.size.width)
        self.redraw()

    def _wrap(self, width: int) -> None:
        lines = [line for line in self.lines if not self.wanted or matches(plain(line), self.wanted)]
        shown = (without_domains(spans(line)) if self.brief else spans(line) for line in lines)
        self._wrapped, self._width = [part for line in shown for part in wrap(line, width - 2)], width
        if self._snug:
            self.set_height(min(len(self._wrapped) + 1, int(self.app.size.height * self._snug)))

    def move(self, lines: int) -> bool:
        before = self.first
        self.first = max(0, min(self.first + lines, len(self._wrapped) - self.size.height))
        self.redraw()
        return self.first != before

    def draw(self, width: int, height: int) -> list[list[Span]]:
        if width != self._width:
            self._wrap(width)
        self.first = max(0, min(self.first, len(self._wrapped) - height))
        visible = [[(" ", ""), *line] for line in self._wrapped[self.first : self.first + height]]
        return self.framed(visible, width, height, len(self._wrapped))
