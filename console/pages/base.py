"""What every page is, and what it may ask of the screen around it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from textual.app import ComposeResult
from textual.widget import Widget

from poolwatch.console.pages.row_labels import row_labels
from poolwatch.console.wording.parts import commands_in
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.fleet import NodeState
from poolwatch.engine.live import LiveSession
from poolwatch.engine.moment import Moment
from poolwatch.engine.session import Request
from poolwatch.widgets.canvas import Caption
from poolwatch.widgets.filters import Labels
from poolwatch.widgets.keys import Hint, bindings, hints
from poolwatch.widgets.scrolling import Prose, Scrolling
from poolwatch.widgets.table import Chosen, Moved
from poolwatch.widgets.text import Cell, plain, toned

_Answer = TypeVar("_Answer")
_SLOW, _LONGEST_REST = 0.1, 1.0
WORKING = toned("Working it out…", "dim")


class Navigator(Protocol):
    session: LiveSession

    async def open(self, page: "Page") -> None: ...

    async def follow(self, kind: str, subject: str) -> None:
        """Opens the page of that kind, such as `node`, `fit` or `history`, on a subject given by name."""

    async def seek(self, at: float) -> None: ...

    def tell(self, message: str, tone: str = "") -> None: ...

    def attempt(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs it in the background, and tells of a failure."""

    def update_chrome(self) -> None: ...


class Page(Widget):
    DEFAULT_CSS = "Page { height: 1fr; layout: vertical; }"
    BINDINGS = bindings("open")
    HINTS: Sequence[Hint] = ()
    # The screen then says whose history it is.
    READS_HISTORY = False

    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self.navigator = navigator
        self.wanted = ""
        self.last_focus: Widget | None = None

    @property
    def moment(self) -> Moment:
        return self.navigator.session.moment

    @property
    def panes(self) -> list[Scrolling]:
        return [child for child in self.children if isinstance(child, Scrolling) and child.display]

    def on_mount(self) -> None:
        for pane in self.query(Scrolling):
            pane.labels_of = self.labels_of

    def labels_of(self, row: object) -> Labels:
        """What a selector in the filter reads of a row."""
        return row_labels(self.moment.fleet, row)

    def hints(self) -> Sequence[Hint]:
        return self.HINTS

    def update(self) -> None:
        """Called when the page comes to the front, and for each new moment while it is there."""

    def let_go(self) -> None:
        """Called when a view is hidden. It gets no more updates, and so would keep a whole old fleet in memory."""
        for pane in self.query(Scrolling):
            pane.let_go()

    def inspect(self) -> None:
        """Called after an update, and when the cursor has moved."""

    def narrow(self, wanted: str) -> None:
        self.wanted = wanted
        for pane in self.panes:
            pane.narrow(wanted)
        self.inspect()

    async def action_choose(self) -> None:
        """Enter."""

    def clipboard(self) -> str | None:
        """What `y` copies."""
        return None

    def as_text(self) -> Sequence[Cell] | None:
        """What `e` writes, where that is this page and not its view."""
        return None

    def under_cursor(self) -> Sequence[object]:
        """The selected row, and after it what the whole page is about. `selection.py` reads them."""
        panes = [pane for pane in self.panes if hasattr(pane, "selected")]
        focused = self.screen.focused if self.screen.focused in panes else self.last_focus
        pane = focused if focused in panes else next(iter(panes), None)
        return [getattr(pane, "selected", None)]

    def pool(self) -> str | None:
        """The pool that `f` and `p` mean here."""
        return None

    def node(self) -> NodeState | None:
        """The node that `p` means here."""
        return None

    def empty(self, text: str) -> str:
        """While there is no data, nothing can be said to be absent."""
        origin = self.moment.fleet.origin
        if origin.loading:
            return f"Loading: {origin.loading}"
        if not self.moment.namespace:
            return text
        return f"{text} (Only namespace {self.moment.namespace} is listed.) {self.moment.near_namespaces}".rstrip()

    def no_pods(self, text: str) -> str:
        """For a list that is made from pods, and so may be empty only because they are hidden."""
        return self.empty(text if self.moment.fleet.complete else "None can be seen, but not all pods are known.")

    def on_moved(self, _message: Moved) -> None:
        self.inspect()

    async def on_chosen(self, _message: Chosen) -> None:
        self.navigator.attempt(self.action_choose())


class Inspector(Caption):
    """The whole of what the cursor is on, at the foot of a page."""

    def __init__(self, lines: int = 2) -> None:
        super().__init__(lines, ruled=True)


class Latest(Generic[_Answer]):
    """Works out one answer at a time for a page. Of the questions asked meanwhile, only the last is taken up."""

    def __init__(self, page: Page, show: Callable[[_Answer | PoolwatchError], None]) -> None:
        self._page, self._show = page, show
        self._next: list[Callable[[], Awaitable[_Answer]]] = []
        self._asked = asyncio.Event()
        self._started = False

    def ask(self, request: Request[_Answer]) -> None:
        self.wait_for(lambda: self._page.navigator.session.ask(request))

    def wait_for(self, asking: Callable[[], Awaitable[_Answer]]) -> None:
        """For an answer that takes several requests."""
        self._next = [asking]
        self._asked.set()
        if not self._started:
            self._started = True
            self._page.run_worker(self._answer(), group="answers")

    async def _answer(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            began = time.monotonic()
            try:
                self._show(await self._next.pop()())
            except PoolwatchError as error:
                self._show(error)
            # Under churn it is asked without end, and shares a thread with the verdicts.
            if (took := time.monotonic() - began) > _SLOW:
                await asyncio.sleep(min(2 * took, _LONGEST_REST))


class TextPage(Page):
    """One scrolling text. `y` copies its commands, or if it has none, all of it."""

    HINTS = hints(("copy", "copy"), ("filter", "filter"))

    def __init__(self, navigator: Navigator, lines: Sequence[Cell] = (WORKING,)) -> None:
        super().__init__(navigator)
        self.prose = Prose()
        self.prose.lines = list(lines)

    def compose(self) -> ComposeResult:
        yield self.prose

    def write(self, lines: Sequence[Cell] | PoolwatchError) -> None:
        self.prose.show([toned(str(lines), "warn")] if isinstance(lines, PoolwatchError) else lines)

    def worded(self, words: Callable[[_Answer], Iterable[Cell]]) -> Latest[_Answer]:
        """Answers that become this page's text."""
        return Latest(self, lambda found: self.write(found if isinstance(found, PoolwatchError) else [*words(found)]))

    def as_text(self) -> Sequence[Cell]:
        return self.prose.lines

    def clipboard(self) -> str | None:
        return "\n".join(commands_in(self.prose.lines) or map(plain, self.prose.lines))
