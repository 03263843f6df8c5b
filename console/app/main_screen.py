"""What the keys do that work on every page."""

import asyncio
import os
from pathlib import Path

from poolwatch.console.app.cursor_screen import CursorScreen
from poolwatch.console.app.page_screen import Question
from poolwatch.console.exports import formats
from poolwatch.console.flags.times import parse_time
from poolwatch.console.pages.base import TextPage
from poolwatch.console.wording.help import help_lines
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import printable
from poolwatch.widgets.filters import read_filter
from poolwatch.widgets.keys import KEYS, SCROLLING, TABLE, VIEW_NAMES, Section, binding, bindings, shown
from poolwatch.widgets.table import RowTable
from poolwatch.widgets.text import local_time, toned

_WHILE_ASKING = ("answer", "back")
_BOUND_ELSEWHERE = ("open", *SCROLLING, "theme", "interrupt", "suspend")
_IN_REPLAY = ("play", "step", "speed")


class MainScreen(CursorScreen, inherit_bindings=False):
    BINDINGS = [
        binding(KEYS["open"].keys, "answer"),
        *bindings(
            *(name for name in (*TABLE[Section.EVERYWHERE], *TABLE[Section.REPLAY]) if name not in _BOUND_ELSEWHERE)
        ),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A key whose action is off here goes on to the page."""
        if self.question or action == "answer":
            return self.question is not None and action in _WHILE_ASKING
        if action in _IN_REPLAY:
            return self.replay.at is not None
        return bool(self.stack) and not (action == "split" and hasattr(self.page, "action_split"))

    async def action_view(self, index: int) -> None:
        await self.show_view(index)

    async def action_answer(self) -> None:
        await self.answer(given=True)

    async def action_back(self) -> None:
        self.tell("")
        if self.question:
            await self.answer(given=False)
        elif self.page.wanted:
            self.page.narrow("")
        elif self.stack[1:]:
            await self.back()

    def action_pane(self, step: int) -> None:
        if (panes := self.page.panes) and self.focused in panes:
            self.set_focus(panes[(panes.index(self.focused) + step) % len(panes)], scroll_visible=False)

    def action_filter(self) -> None:
        async def keep(wanted: str) -> None:
            """The filter has been applied as it was typed, but for any part that cannot be read."""
            if mistake := read_filter(wanted).mistake:
                self.ask(Question(mistake, keep, narrow), wanted)

        def narrow(wanted: str) -> None:
            if wanted != self.page.wanted:
                self.page.narrow(wanted)

        moment = ", @1h or @03:10" * (self.page is self.stack[0] and self.view == len(VIEW_NAMES) - 1)
        self.ask(
            Question(f"Filter by words of a name or UUID, a|b, !not, -l app=x{moment}", keep, narrow), self.page.wanted
        )

    def action_sort(self) -> None:
        if isinstance(self.focused, RowTable):
            self.tell(f"Sorted by {self.focused.cycle_sort()}. {shown('reverse')} reverses.")
            self.page.inspect()

    def action_reverse(self) -> None:
        if isinstance(self.focused, RowTable):
            self.focused.reverse_sort()
            self.page.inspect()

    def action_copy(self) -> None:
        if not (text := self.page.clipboard()):
            return self.tell("There is nothing to copy here", "warn")
        lines = [printable(line) for line in text.split("\n")]
        self.app.copy_to_clipboard("\n".join(lines))
        return self.tell(f"Copied {len(lines)} lines" if lines[1:] else f"Copied {lines[0][:200]}", "good")

    def action_export(self) -> None:
        suffixes = " ".join(suffix for suffix in formats.SUFFIXES if suffix != ".yml")
        name = f"poolwatch-{local_time(self.session.moment.fleet.at, '%Y%m%d-%H%M%S')}.md"
        self.ask(Question(f"Export to a file ending in {suffixes}", self._export), name)

    async def _export(self, name: str) -> None:
        fleet = self.session.moment.fleet
        path = Path(os.path.expanduser(name))  # noqa: PTH111  Path.expanduser raises on `~` and an unknown user.
        if (form := formats.format_of(path)) is None:
            raise PoolwatchError(f"{name} does not end in one of {' '.join(formats.SUFFIXES)}")
        if fleet.origin.loading:
            raise PoolwatchError("The fleet is still loading, so there is nothing to export yet")
        # These two are the whole fleet wherever they are asked for: a ticket, and a file for --from.
        current = VIEW_NAMES[self.view].lower()
        view = current if current in formats.VIEWS and form not in ("markdown", "json", "yaml") else None

        async def write() -> None:
            moment = await self.session.analyse(fleet)
            text = await asyncio.to_thread(formats.render, moment, form, view, bool(self.session.options.ascii))
            await asyncio.to_thread(formats.save, path, text, overwrite=False)
            self.tell(f"Wrote {path.absolute()}", "good")

        self.attempt(write())

    def _pool(self) -> str:
        pools = self.session.moment.fleet.pools
        if not pools:
            raise PoolwatchError("There is no GPU pool")
        return self.page.pool() or pools[0].name

    async def action_split(self) -> None:
        async def show() -> None:
            await self.follow("split", self._pool())

        await self.tried(show())

    def action_fit(self) -> None:
        from poolwatch.console.pages.fit import JOB_HINT

        async def show(job: str) -> None:
            await self.follow("fit", job or str(size))

        size = self.session.moment.fleet.rules.sizes[-1]
        self.ask(Question(f"Would it fit? {JOB_HINT} [{size}]", show))

    async def action_profile(self, whole_pool: bool) -> None:
        from poolwatch.console.pages.profiles import RunPage

        async def show() -> None:
            if not whole_pool and (node := self.page.node()):
                return await self.open(RunPage(self, node.name, [node]))
            fleet = self.session.moment.fleet
            # A host with no GPU is in no pool, and can still be profiled.
            name = self._pool() if fleet.pools else fleet.origin.name
            nodes = next((pool.nodes for pool in fleet.pools if pool.name == name), tuple(fleet.nodes.values()))
            return await self.open(RunPage(self, name, nodes))

        await self.tried(show())

    async def action_drain(self) -> None:
        from poolwatch.console.pages.plan import drain_page, nodes_meant

        async def show(text: str) -> None:
            await self.open(drain_page(self, nodes_meant(self.session.moment.fleet, text)))

        if node := self.page.node():
            await self.open(drain_page(self, [node.name]))
        else:
            self.ask(Question("Drain what? A rack or zone, node names with commas, or a label selector", show))

    async def action_report(self) -> None:
        from poolwatch.console.pages.report import ReportPage

        if not isinstance(self.page, ReportPage):
            await self.open(ReportPage(self))

    def action_replay(self) -> None:
        if self.replay.at is None:
            self.attempt(self.replay.start())
        else:
            self.workers.cancel_group(self, "attempts")
            self.replay.stop()
            self.tell("")

    def action_jump(self) -> None:
        async def seek(text: str) -> None:
            self.attempt(self.replay.seek(parse_time(text, self.session.source.now())))

        self.ask(Question("Replay from: 03:10, 2h, 2026-12-01 or 2026-12-01T10:00:00Z", seek))

    def action_play(self) -> None:
        (self.replay.pause if self.replay.playing else self.replay.play)()
        self.update_chrome()

    def action_step(self, forward: bool) -> None:
        self.attempt(self.replay.step(forward))

    def action_speed(self, steps: int) -> None:
        self.replay.change_speed(steps)
        self.update_chrome()

    async def action_warnings(self) -> None:
        fleet = self.session.moment.fleet
        stale = [fleet.origin.outage] if fleet.origin.outage else []
        lines = [[("! ", "warn bold"), (warning, "")] for warning in (*stale, *fleet.warnings)]
        await self.open(TextPage(self, lines or [toned("There are no warnings.", "dim")]))

    def action_sign_in(self) -> None:
        self.attempt(self.session.source.sign_in())

    async def action_help(self) -> None:
        lines = [*help_lines(self.site_commands)]
        is_open = isinstance(self.page, TextPage) and self.page.prose.lines == lines
        await (self.back() if is_open else self.open(TextPage(self, lines)))
