"""The Textual app: its themes, its palette of commands, and the sessions that it shows."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import SystemCommand
from textual.filter import LineFilter
from textual.markup import escape
from textual.screen import Screen
from textual.theme import Theme

from poolwatch.console.app.discreet import DiscreetApp
from poolwatch.console.app.main_screen import MainScreen
from poolwatch.console.pages.contexts import Contexts
from poolwatch.core.errors import PoolwatchError
from poolwatch.engine.keys_first import key_answered
from poolwatch.engine.live import LiveSession
from poolwatch.engine.options import Options
from poolwatch.engine.sources import open_source
from poolwatch.widgets.canvas import Canvas
from poolwatch.widgets.chrome import AsciiOnly
from poolwatch.widgets.keys import KEYS, bindings, shown
from poolwatch.widgets.palette import DARK, LIGHT, Palette

if TYPE_CHECKING:
    from poolwatch.engine.watched import WatchedClusters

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


class Console(DiscreetApp, inherit_bindings=False):
    """After it has run, `failure` holds what ended it, and `close` must be awaited."""

    TITLE = "poolwatch"
    BINDINGS = bindings("interrupt", "suspend")

    def __init__(self, options: Options, session: LiveSession | None = None) -> None:
        """`session` is one that has been started already."""
        self._ascii = bool(options.ascii)
        # With the terminal's own colours, NO_COLOR leaves none at all, where it would otherwise give greys.
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.options = options
        self.failure: BaseException | None = None
        self.last_input = self._painted_at = 0.0
        self.left_writing: list[LiveSession] = []
        self._clusters: WatchedClusters | None = None
        if options.contexts:
            from poolwatch.engine import watched

            self._clusters = watched.WatchedClusters(options, self.lend_terminal)
        elif not session:
            self._source = open_source(options, terminal=self.lend_terminal)
        self._first = session
        self._sessions: list[LiveSession] = []
        self.animation_level = "none"
        for name, palette in (("dark", DARK), ("light", LIGHT)):
            self.register_theme(_theme(name, palette))
        self.theme = options.settings.console.theme

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *[_ASCII_ONLY] * self._ascii]

    def get_default_screen(self) -> Screen[Any]:
        self.main_screen: MainScreen
        if self._clusters:
            from poolwatch.console.app.clusters_screen import ClustersScreen

            self._clusters.start(self._broke)
            self.main_screen = ClustersScreen(self._clusters)
        else:
            self.main_screen = MainScreen(self._keep(self._first or LiveSession(self.options, self._source)))
            self._first = None
        return self.main_screen

    def _broke(self, error: BaseException | None) -> None:
        self.failure = error
        self.exit()

    def _keep(self, session: LiveSession) -> LiveSession:
        session.task.add_done_callback(lambda _: self.call_later(self._ended, session))
        self._sessions.append(session)
        return session

    async def _ended(self, session: LiveSession) -> None:
        """A context that cannot be reached gives way to the one before it."""
        if session.task.cancelled() or session not in self._sessions:
            return
        error = session.task.exception()
        if isinstance(error, PoolwatchError) and self._sessions[1:]:
            self._sessions.remove(session)
            await self.main_screen.take(self._sessions[-1])
            self.main_screen.tell(f"Cannot switch to {session.live.origin.name}: {error}", "bad")
            await session.close()
        else:
            self._broke(error)

    async def action_quit(self) -> None:
        """A person waits for the prompt. After a signal, whoever sent it may wait for the history."""
        self.left_writing = [*self._sessions]
        for session in self.left_writing:
            session.prepare_to_close(in_a_hurry=True)
        self.exit()

    def exit(self, *arguments: Any, **options: Any) -> None:
        for session in self._sessions:
            session.prepare_to_close()
        super().exit(*arguments, **options)

    async def close(self) -> None:
        """Ends every watch, and returns once the history is written."""
        sessions, self._sessions = self._sessions, []
        await asyncio.gather(
            *(each.close() for each in sessions), *([self._clusters.close()] if self._clusters else [])
        )

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent):
            self.last_input = time.monotonic()
            if self.exiting or not self.screen_stack:
                return  # Typed after the key that quits.
        # Typed text is taken here, in order, so that Enter cannot overtake the letters before it.
        typed = isinstance(event, events.Key) and not event.is_forwarded and event.is_printable and event.character
        if typed and self.screen is self.main_screen and self.main_screen.question:
            self.main_screen.prompt.insert_text_at_cursor(typed)
        elif not isinstance(event, events.Key) or event.is_forwarded or self.screen is not self.main_screen:
            await super().on_event(event)
        elif usual := self.main_screen.as_usual(event):
            await super().on_event(usual)

    def post_display_hook(self) -> None:
        if self._painted_at < self.last_input:
            key_answered()
        self._painted_at = time.monotonic()

    async def run_action(self, *arguments: Any, **named: Any) -> bool:
        """What a key cannot do is said, and never ends the console."""
        try:
            return await super().run_action(*arguments, **named)
        except PoolwatchError as error:
            self.main_screen.tell(str(error), "warn")
            return True

    def crashed(self, error: BaseException) -> None:
        self.failure = self.failure or error

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, key in KEYS.items():
            if key.palette:
                title, detail = key.palette
                run = partial(self.run_action, key.action, self.main_screen)
                yield SystemCommand(title, ": ".join(filter(None, (shown(name), detail))), run)
        for pressed, name in self.main_screen.site_commands:
            detail = ": ".join(filter(None, (pressed, "a command from the settings")))
            yield SystemCommand(escape(name), detail, partial(self.main_screen.run_site_command, name))

    def action_other_theme(self) -> None:
        self.theme = "light" if self.current_theme.dark else "dark"
        for canvas in self.main_screen.query(Canvas):
            canvas.refresh()

    async def action_fleet(self) -> None:
        await self.main_screen.show_clusters()

    async def action_contexts(self) -> None:
        from poolwatch.engine.members import context_names

        async def show() -> None:
            await self.main_screen.open(
                Contexts(self.main_screen, context_names(self.options.kubeconfig), self._switch)
            )

        await self.main_screen.tried(self.main_screen.show_clusters() if self._clusters else show())

    async def _switch(self, context: str) -> None:
        async def switch() -> None:
            options = replace(self.options, context=context, files=(), demo=False, local=False, containarium=None)
            session = self._keep(LiveSession(options, open_source(options, terminal=self.lend_terminal)))
            await self.main_screen.take(session)
            await session.loaded.wait()
            if session.task.done():
                return
            earlier = self._sessions[: self._sessions.index(session)] if session in self._sessions else []
            self._sessions = self._sessions[len(earlier) :]
            await asyncio.gather(*(each.close() for each in earlier))

        self.run_worker(self.main_screen.tried(switch()), group="contexts")
