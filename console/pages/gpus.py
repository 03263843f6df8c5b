"""The map of all GPUs."""

from textual.app import ComposeResult

from poolwatch.console.pages.base import Desk, Inspector, Page
from poolwatch.console.prose.subjects import card_gist
from poolwatch.core.fleet import NodeState
from poolwatch.widgets.canvas import key
from poolwatch.widgets.gpu_map import LEGEND, GpuMap


class Gpus(Page):
    BINDINGS = [key("g", "colour"), key("h", "history")]
    HINTS = [
        ("Enter", "node"),
        ("/", "find"),
        ("y", "copy UUID"),
        ("h", "who held it"),
        ("g", "colours"),
        ("p", "profile"),
    ]

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.map = GpuMap()
        self.inspector = Inspector(3)

    def compose(self) -> ComposeResult:
        yield from (self.map, self.inspector)

    def update(self) -> None:
        self.map.show(self.moment.fleet, self.empty("No node offers a GPU."))

    def inspect(self) -> None:
        spot = self.map.selected
        self.inspector.show([*card_gist(spot.state, spot.card, self.moment.fleet.at), LEGEND] if spot else [])

    def action_colour(self) -> None:
        self.map.by_holder = not self.map.by_holder
        self.map.redraw()
        self.desk.tell(f"Coloured by {'holder' if self.map.by_holder else 'state'}")

    async def action_history(self) -> None:
        if wanted := self.clipboard():
            await self.desk.follow("history", wanted)

    async def action_choose(self) -> None:
        if spot := self.map.selected:
            await self.desk.follow("node", f"{spot.state.name}/{spot.card.uuid or ''}")

    def clipboard(self) -> str | None:
        spot = self.map.selected
        return (spot.card.uuid or spot.state.name) if spot else None

    def pool(self) -> str | None:
        return spot.pool.name if (spot := self.map.selected) else None

    def node(self) -> NodeState | None:
        return spot.state if (spot := self.map.selected) else None
