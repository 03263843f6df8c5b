"""The Textual app: its themes, its palette of commands, and the sessions that it shows."""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen
from textual.theme import Theme
from textual.widget import MountError

from poolwatch.backends.sources.base import Source
from poolwatch.console.app.frame import VIEWS
from poolwatch.console.app.keys import Desk
from poolwatch.console.app.session import Session
from poolwatch.console.opening import open_source
from poolwatch.console.options import Options
from poolwatch.console.pages.contexts import Contexts
from poolwatch.core.errors import PoolwatchError
from poolwatch.widgets.canvas import Canvas, key
from poolwatch.widgets.chrome import AsciiOnly
from poolwatch.widgets.palette import DARK, LIGHT, Palette

_COMMANDS = (
    ("Fragmentation split", "f: free GPUs as usable, reclaimable and stuck", "split"),
    ("Would a job fit?", "n: before it is submitted", "fit"),
    ("Filter", "/: by name or UUID", "filter"),
    ("Export", "e: Markdown, JSON, YAML, CSV, Prometheus, SVG or HTML", "export"),
    ("Profile", "p: the node or pool under the cursor", "profile(False)"),
    ("Replay, or back to live", "r", "replay"),
    ("Go to a time", "t", "jump"),
    ("Warnings", "w", "warnings"),
    ("Switch context", "c", "app.contexts"),
    ("Sign in", "i: run the credential plugin on the terminal", "sign_in"),
    ("Light or dark theme", "", "app.other_theme"),
    ("Help", "?", "help"),
    ("Quit", "q", "app.quit"),
)
_ASCII_ONLY = AsciiOnly()


def _theme(name: str, palette: Palette) -> Theme:
    return Theme(
        name,
        primary=palette.tones["accent"],
        foreground=palette.text,
        background=palette.background,
        surface=palette.panel,
        panel=palette.panel,
        dark=palette is DARK,
    )


class Console(App[None], inherit_bindings=False):
    """After it has run, `failure` holds what ended it, and `close` must be awaited."""

    TITLE = "poolwatch"
    BINDINGS = [key("ctrl+c,ctrl+q", "quit"), key("ctrl+z", "suspend_process")]

    def __init__(self, options: Options, source: Source | None = None) -> None:
        self._ascii = bool(options.ascii)
        # With the terminal's own colours, NO_COLOR leaves none at all, where it would otherwise give greys.
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.options = options
        self.failure: BaseException | None = None
        self._source = source or open_source(options, terminal=self._lend_terminal)
        self._sessions: list[Session] = []
        self.animation_level = "none"
        for name, palette in (("dark", DARK), ("light", LIGHT)):
            self.register_theme(_theme(name, palette))
        self.theme = options.settings.console.theme

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *[_ASCII_ONLY] * self._ascii]

    def get_default_screen(self) -> Screen[Any]:
        self.desk = Desk(self._start(self.options, self._source))
        return self.desk

    def _start(self, options: Options, source: Source) -> Session:
        session = Session(options, source)
        session.task.add_done_callback(lambda _: self.call_later(self._ended, session))
        self._sessions.append(session)
        return session

    async def _ended(self, session: Session) -> None:
        """A context that cannot be reached gives way to the one before it."""
        if session.task.cancelled() or session not in self._sessions:
            return
        error = session.task.exception()
        if isinstance(error, PoolwatchError) and self._sessions[1:]:
            self._sessions.remove(session)
            await self.desk.take(self._sessions[-1])
            self.desk.tell(f"Cannot switch to {session.live.origin.name}: {error}", "bad")
            await session.close()
        else:
            self.failure = error
            self.exit()

    async def close(self) -> None:
        """Ends every watch, and returns once the history is written."""
        sessions, self._sessions = self._sessions, []
        await asyncio.gather(*(session.close() for session in sessions))

    @contextmanager
    def _lend_terminal(self) -> Iterator[None]:
        # Painting while suspended would fill the driver's queue and block the event loop.
        with self.batch_update(), self.suspend():
            yield

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and (self._exit or not self.screen_stack):
            return  # Typed after the key that quits.
        # Typed text is taken here, in order, so that Enter cannot overtake the letters before it.
        typed = isinstance(event, events.Key) and not event.is_forwarded and event.is_printable and event.character
        if typed and self.screen is self.desk and self.desk.question:
            self.desk.prompt.insert_text_at_cursor(typed)
        else:
            await super().on_event(event)

    def _handle_exception(self, error: Exception) -> None:
        if self._exit and isinstance(getattr(error, "error", error), MountError):
            return  # A page was on its way when the console was told to quit.
        # Textual's own report prints every local variable, and one of those may be a credential.
        self.failure = self.failure or getattr(error, "error", error)
        self._exception = self._exception or error
        self._exception_event.set()
        self.panic()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        views = ((name, f"{index + 1}", f"view({index})") for index, name in enumerate(VIEWS))
        for title, detail, action in (*views, *_COMMANDS):
            yield SystemCommand(title, detail, partial(self.run_action, action, self.desk))

    def action_other_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"
        for canvas in self.desk.query(Canvas):
            canvas.refresh()

    async def action_contexts(self) -> None:
        from poolwatch.backends.kube.kubeconfig import list_contexts

        async def show() -> None:
            await self.desk.open(Contexts(self.desk, list_contexts(self.options.kubeconfig), self._switch))

        await self.desk.tried(show())

    async def _switch(self, context: str) -> None:
        async def switch() -> None:
            options = replace(self.options, context=context, files=(), demo=False, local=False, containarium=None)
            session = self._start(options, open_source(options, terminal=self._lend_terminal))
            await self.desk.take(session)
            await session.loaded.wait()
            earlier = self._sessions[: self._sessions.index(session)] if session in self._sessions else []
            self._sessions = self._sessions[len(earlier) :]
            await asyncio.gather(*(each.close() for each in earlier))

        self.run_worker(self.desk.tried(switch()), group="contexts")
