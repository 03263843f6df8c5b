"""A user's own keys, and what is done with whatever is under the cursor: open it, run a command on it, await it."""

import os
import time
from collections.abc import Iterable

from textual import events

from poolwatch.console.app.discreet import DiscreetApp
from poolwatch.console.app.lookout import Lookout, gang_outcome, pod_outcome
from poolwatch.console.app.page_screen import PageScreen
from poolwatch.console.app.session import Session
from poolwatch.console.pages.selection import selection_of
from poolwatch.core.errors import PoolwatchError
from poolwatch.widgets.keys import show_as, shown
from poolwatch.widgets.ringing import ring


class CursorScreen(PageScreen):
    app: DiscreetApp

    def __init__(self, session: Session) -> None:
        self._keymap = session.options.settings.keymap()
        show_as(self._keymap.shown)
        super().__init__(session)
        self._lookouts: dict[Session, Lookout] = {}
        self._rings_for_problems = session.options.settings.console.ring_on_problems

    def sessions(self) -> Iterable[Session]:
        """All that are being watched, on screen or not."""
        return [self.session]

    async def on_mount(self) -> None:
        self.set_interval(1, self._ring_the_news)
        if self._keymap.clashes:
            self.call_after_refresh(self.tell, " ".join(self._keymap.clashes), "warn")

    async def action_object(self) -> None:
        from poolwatch.console.pages.objects import ObjectPage

        async def show() -> None:
            if not isinstance(self.page, ObjectPage):
                await self.open(ObjectPage(self, selection_of(self.page)))

        await self.tried(show())

    @property
    def site_commands(self) -> list[tuple[str, str]]:
        """The key and the name of each that may be run."""
        options, keys = self.session.options, self._keymap.command_keys
        return [] if options.read_only else [(keys.get(each.name, ""), each.name) for each in options.settings.commands]

    def as_usual(self, event: events.Key) -> events.Key | None:
        """The key that this one stands for. None if it has been given up, or has run one of the site's commands."""
        if self.question:
            return event
        if self.stack and (name := self._keymap.command_on(event)):
            self.run_site_command(name)
        return self._keymap.as_usual(event)

    def run_site_command(self, name: str) -> None:
        from poolwatch.console.app.foreground import command_line, run_in_foreground

        options, selection, origin = self.session.options, selection_of(self.page), self.session.moment.fleet.origin

        async def run() -> None:
            if options.read_only:
                raise PoolwatchError("The site's commands are off, because the console is read-only")
            (command,) = (each for each in options.settings.commands if each.name == name)
            line = command_line(command, selection, origin)
            if not self.app.terminal_is_lent:
                await run_in_foreground(command, line, options.kubeconfig, self.app.lend_terminal)

        self.attempt(run())

    def action_ring_on_problems(self) -> None:
        self._rings_for_problems = not self._rings_for_problems
        self._ring_the_news()
        self.tell(f"The terminal will {'ring' if self._rings_for_problems else 'no longer ring'} for a new problem.")

    async def action_ring_on_start(self) -> None:
        async def toggle() -> None:
            fleet, selection = self.session.moment.fleet, selection_of(self.page)
            if fleet.origin.replay or fleet.origin.kind == "file" or selection.ended:
                raise PoolwatchError("Only a job or pod of the present can be waited for")
            lookout = self._lookouts.setdefault(self.session, Lookout(self.session))
            if gang := selection.gang:
                name, outcome = gang.title, gang_outcome(gang)
                awaited = not outcome and lookout.toggle(gang)
            elif pod := selection.pod:
                name, outcome = f"{pod.namespace}/{pod.name}", pod_outcome(fleet, (pod.namespace, pod.name))
                awaited = not outcome and lookout.toggle((pod.namespace, pod.name))
            else:
                raise PoolwatchError("Put the cursor on a job or a pod that waits first")
            if outcome:
                raise PoolwatchError(f"There is nothing to wait for: {name} {outcome}")
            undo = f" {shown('ring-on-start')} again cancels." * awaited
            self.tell(f"The terminal will {'ring' if awaited else 'no longer ring'} when {name} starts.{undo}")

        await self.tried(toggle())

    def _ring_the_news(self) -> None:
        self._lookouts = {each: self._lookouts.get(each) or Lookout(each) for each in self.sessions()}
        news = [
            f"{session.live.origin.name}{' (simulated)' * session.live.origin.simulated}: {text}"
            for session, lookout in self._lookouts.items()
            for text in lookout.news(time.monotonic(), self._rings_for_problems)
        ]
        if news:
            text = f"{news[0]}{f' (and {len(news) - 1} more)' * bool(news[1:])}"
            self.app.write_to_terminal(ring(text, self.session.options.settings.console.notify, os.environ))
            self.tell(text, "accent bold")
