"""The screen around the pages: which page is in front, the header and keys, messages and the prompt."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.screen import Screen
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Input

from poolwatch.console.app.notices import data_age, notices
from poolwatch.console.app.replay import Replay
from poolwatch.console.pages.base import Page
from poolwatch.core.errors import PoolwatchError
from poolwatch.engine.live import LiveSession
from poolwatch.widgets.canvas import Caption
from poolwatch.widgets.chrome import KeyLine, Masthead, Prompt
from poolwatch.widgets.keys import VIEW_NAMES, Hint, hints, shown
from poolwatch.widgets.text import toned

# Pages are named by module and class, and imported on first use: plots and gRPC are slow to import.
VIEWS = {
    "Overview": "overview.Overview",
    "GPUs": "gpus.Gpus",
    "Placements": "placements.Placements",
    "Pending": "pending.Pending",
    "Readiness": "readiness.Readiness",
    "Profiles": "profiles.Profiles",
    "History": "history.HistoryPage",
    "Queues": "queues.QueuesPage",
}
_SUBJECTS = {
    "pool": "hardware.PoolPage",
    "node": "hardware.NodePage",
    "placement": "containers.PlacementPage",
    "pending": "answer.AnswerPage",
    "workload": "answer.AnswerPage",
    "run": "answer.AnswerPage",
    "fit": "fit.FitPage",
    "gang": "readiness.GangPage",
    "profile": "profiles.ProfilePage",
    "split": "split.SplitPage",
    "post-mortem": "post_mortem.PostMortemPage",
}
_MESSAGE_SECONDS = 6


def _page_class(path: str) -> Callable[..., Page]:
    module, _, name = path.partition(".")
    found: Callable[..., Page] = getattr(import_module(f"poolwatch.console.pages.{module}"), name)
    return found


class Question(NamedTuple):
    label: str
    answered: Callable[[str], Awaitable[None]]
    typed: Callable[[str], None] | None = None


class PageScreen(Screen[None]):
    DEFAULT_CSS = "PageScreen { overflow: hidden hidden; } PageScreen > #body { height: 1fr; }"
    AUTO_FOCUS = ""
    # The data's age is told in steps, so that an idle console has next to nothing to send to the terminal.
    AGE_STEP = 5

    def __init__(self, session: LiveSession) -> None:
        super().__init__()
        self.session, self.replay = session, Replay(session, self._replay_ended)
        self.masthead, self.notices = Masthead(VIEW_NAMES), Caption(3)
        self.body = Widget(id="body")
        self.status, self.prompt, self.keys = Caption(3, tone="panel"), Prompt(), KeyLine()
        self.question: Question | None = None
        self.view = 0
        self.stack: list[Page] = []
        self._views: dict[int, Page] = {}
        self._message: list[tuple[str, str]] = []
        self._expiry: Timer | None = None

    @property
    def page(self) -> Page:
        return self.stack[-1]

    def compose(self) -> ComposeResult:
        yield from (self.masthead, self.notices, self.body, self.status, self.prompt, self.keys)

    async def on_mount(self) -> None:
        await self.begin()
        self.set_interval(1, self.update_chrome)

    async def begin(self) -> None:
        await self.take(self.session)

    async def take(self, session: LiveSession) -> None:
        """Starts afresh on this session."""
        self.session.changed = lambda: None
        old, self.stack = self.stack[1:], []
        self.use(session)
        await self.body.remove_children(old)
        await self.show_view(0)
        session.changed = self.update

    def use(self, session: LiveSession) -> None:
        """The views of the session before it are dropped."""
        self.replay.pause()
        self.session, self.replay = session, Replay(session, self._replay_ended)
        old, self._views = [*self._views.values()], {}
        for view in old:
            view.display = False
            view.remove()

    @property
    def _is_whole(self) -> bool:
        """A closing app takes its widgets apart one by one, and news can come between two."""
        return bool(self.stack) and self.is_attached and self.app.is_running

    def update(self) -> None:
        if self._is_whole and self.page.is_mounted and self.page.is_attached:
            self.page.update()
            self.page.inspect()
            self.update_chrome()

    def update_chrome(self) -> None:
        if not self._is_whole:
            return
        page = self.page
        self.update_header()
        if self.question:
            self.status.show([toned(self.question.label, "bold")])
            self.keys.show([("Enter", "done"), ("Esc", "cancel")])
            return
        filtered = (
            [[(shown("filter"), "accent bold"), (f" {page.wanted}", ""), (f"  {shown('back')} clears", "dim")]]
            if page.wanted
            else []
        )
        self.status.show([self._message] if self._message else filtered)
        # As ASCII the arrows would read as the keys < and >.
        arrows = "Left/Right" if self.session.options.ascii else "←→"
        own = [(keys.replace("←→", arrows), does) for keys, does in page.hints()]
        back = self.way_back() if shown("back") not in dict(own) else []
        self.keys.show([*back, *own, *hints(("help", "help"), ("quit", "quit"))])

    def update_header(self) -> None:
        moment = self.session.moment
        self.masthead.show(
            moment.fleet, data_age(self.session, self.AGE_STEP), moment.namespace, self.view, self.session.preview
        )
        self.notices.show(notices(self.session, self.replay, self.page.READS_HISTORY))

    def way_back(self) -> Sequence[Hint]:
        return hints(("back", "back")) if self.stack[1:] else []

    def tell(self, message: str, tone: str = "") -> None:
        if not self.is_attached or not self.is_running:
            return
        if self._expiry:
            self._expiry.stop()
        self._message = [(message, tone)] if message else []
        self._expiry = self.set_timer(_MESSAGE_SECONDS + len(message) / 20, lambda: self.tell("")) if message else None
        self.update_chrome()

    def _replay_ended(self, why: str) -> None:
        self.tell(why, "warn")

    def attempt(self, work: Coroutine[Any, Any, None]) -> None:
        self.run_worker(self.tried(work), group="attempts")

    async def tried(self, work: Awaitable[None]) -> None:
        try:
            await work
        except PoolwatchError as error:
            self.tell(str(error), "warn")
        self.update_chrome()

    async def seek(self, at: float) -> None:
        await self.replay.seek(at)
        self.tell("Every view now shows this moment.")

    async def show_view(self, index: int) -> None:
        if index not in self._views:
            self._views[index] = _page_class(VIEWS[VIEW_NAMES[index]])(self)
        self.view = index
        await self.bring_forward([self._views[index]])

    async def show_clusters(self) -> None:
        self.tell("Only one cluster is watched. --contexts shows several.", "warn")

    async def open(self, page: Page) -> None:
        await self.bring_forward([*self.stack, page])

    async def back(self) -> None:
        await self.bring_forward(self.stack[:-1])

    async def follow(self, kind: str, subject: str) -> None:
        if kind == "history":
            await self.show_view(VIEW_NAMES.index("History"))
            self.page.narrow(subject)
            self.update_chrome()
        else:
            await self.open(_page_class(_SUBJECTS[kind])(self, subject))

    async def bring_forward(self, stack: list[Page]) -> None:
        before, page = self.stack, stack[-1]
        with self.app.batch_update():
            if before:
                before[-1].last_focus = self.focused if self.focused in before[-1].children else None
                before[-1].display = False
                if not before[1:] and page is not before[0]:
                    before[0].let_go()
            self.stack, self._message = stack, []
            if not page.is_mounted:
                await self.body.mount(page)
            page.display = True
            if not self.question:
                self.focus_page()
            self.update()
            if left := [each for each in before[1:] if each not in stack]:
                await self.body.remove_children(left)

    def focus_page(self) -> None:
        panes = self.page.panes
        self.set_focus(self.page.last_focus if self.page.last_focus in panes else next(iter(panes), None), False)

    def ask(self, question: Question, start: str = "") -> None:
        self.page.last_focus = self.focused if self.focused in self.page.panes else self.page.last_focus
        self.question, self.prompt.display, self.prompt.value = question, True, start
        self.prompt.cursor_position = len(start)
        self.set_focus(self.prompt, scroll_visible=False)
        self.update_chrome()

    async def answer(self, given: bool) -> None:
        question, self.question, self.prompt.display = self.question, None, False
        self.focus_page()
        if question and question.typed:
            question.typed(self.prompt.value if given else "")
        if question and given:
            await self.tried(question.answered(self.prompt.value.strip()))
        self.update_chrome()

    def on_input_changed(self, _event: Input.Changed) -> None:
        if self.question and self.question.typed:
            self.question.typed(self.prompt.value)

    def on_masthead_picked(self, event: Masthead.Picked) -> None:
        if not self.question:
            self.attempt(self.show_view(event.view))
