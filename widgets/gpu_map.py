"""Every GPU as one cell, by pool and node."""

from collections import Counter
from functools import partial
from itertools import accumulate, groupby
from typing import NamedTuple

from textual import events
from textual.geometry import Size

from poolwatch.core.inventory.cards import Card, cards
from poolwatch.core.model.fleet import Fleet, NodeState, Placement, Pool
from poolwatch.core.model.levels import domain_name, level_name
from poolwatch.core.runs.run import RunState
from poolwatch.core.runs.survey import Survey
from poolwatch.core.scheduling.topology import levels
from poolwatch.core.words import counted, number
from poolwatch.widgets.filters import labels_on, matches
from poolwatch.widgets.keys import bindings, shown
from poolwatch.widgets.names import Names, name_room
from poolwatch.widgets.palette import holder_tone
from poolwatch.widgets.scrolling import Scrolling
from poolwatch.widgets.table import Chosen, Moved
from poolwatch.widgets.text import Span, fit, spans, width_of

_PER_TILE = 8
# Two nodes with names this long fit side by side in 80 columns.
_NAME_BESIDE_ANOTHER = 20
_BESIDES_NAME = 2 * _PER_TILE + 3
_NARROWEST_HOLDERS = 12
# A holder's name is not shortened below this to make room for another.
_HOLDER = 20
_OTHER_LINES = 7
_IDLE = {"free": ("·", "good bold"), "unavailable": ("×", "warn"), "unknown": ("?", "dim")}
LEGEND: list[Span] = [
    *(("■", "accent"), (" held  ", "dim"), ("◆", "accent"), (" shared  ", "dim")),
    *(("!", "bad bold"), (" holder not ready  ", "dim"), _IDLE["free"], (" free  ", "dim")),
    *(_IDLE["unavailable"], (" unavailable", "dim")),
]


COLOURINGS = ("holder", "utilisation", "state")
# Each has a glyph of its own, for those who cannot tell the colours apart.
_LOADS, _HUNG = ((0.5, ("■", "good")), (0.05, ("▄", "accent")), (0, ("□", "warn bold"))), ("H", "bad bold")
LOAD_LEGEND: list[Span] = [
    span
    for look, words in zip(
        (*(look for _, look in _LOADS), _HUNG, _IDLE["unknown"], _IDLE["free"]),
        ("over 50%", "over 5%", "idle", "hung", "no readings", "free"),
        strict=True,
    )
    for span in (look, (f" {words}  ", "dim"))
]


class Spot(NamedTuple):
    pool: Pool
    state: NodeState
    card: Card


class _Tile(NamedTuple):
    """Up to eight cells of one node."""

    pool: str
    node: str
    start: int
    size: int
    domain: str


class _Domain(NamedTuple):
    pool: str
    name: str


class _Drawn(NamedTuple):
    state: NodeState
    looks: object
    line: list[Span]


def _text_of(card: Card) -> str:
    holders = (f"{p.holder} {p.workload} {' '.join(p.runs)}" for p in card.holders)
    return " ".join((card.state, card.uuid or "", *holders))


class GpuMap(Scrolling):
    BINDINGS = bindings("left", "right")

    def __init__(self) -> None:
        super().__init__()
        self.colouring = COLOURINGS[0]
        self.survey = Survey()
        self._fleet: Fleet | None = None
        self._empty = ""
        self._pools: dict[str, Pool] = {}
        self._shape: list[tuple[str, str, int, str]] = []
        self._tiles: list[_Tile] = []
        self._texts: dict[str, tuple[NodeState, str]] = {}
        # Each line is a pool's name, a domain's, or a run of tiles.
        self._lines: list[str | _Domain | range] = []
        # The label by which each pool is grouped.
        self._levels: dict[str, str] = {}
        self._line_of: list[int] = []
        self._across = self._tile_width = 1
        self._node_names, self._workloads = Names(), Names()
        # By pool.
        self._longest_names: dict[str, int] = {}
        self._name_widths: dict[str, int] = {}
        self._drawn: dict[int, _Drawn] = {}
        self._laid_out_for = Size(), ""
        self._tile = self._cell = 0

    @property
    def selected(self) -> Spot | None:
        if not self._tiles or self._fleet is None:
            return None
        tile = self._tiles[self._tile]
        return Spot(self._pools[tile.pool], self._fleet.nodes[tile.node], self._cards(tile)[self._cell])

    def show(self, fleet: Fleet, empty: str) -> None:
        self._fleet, self._empty, self._pools = fleet, empty, {pool.name: pool for pool in fleet.pools}
        self._levels = {pool.name: found[0].label for pool in fleet.pools if (found := levels(fleet, pool))}
        tiles = [
            (pool.name, state.name, total, self._domain_of(pool.name, state))
            for pool in fleet.pools
            for state in sorted(pool.nodes, key=partial(self._domain_of, pool.name))
            if (
                not self.wanted
                or matches(
                    f"{pool.name} {self._domain_of(pool.name, state)} {self._searched(state)}",
                    self.wanted,
                    labels_on(state, state.placements, self.wanted),
                )
            )
            for total in (state.offer(pool.name).total,)
        ]
        if tiles != self._shape:
            self._shape = tiles
            self._retile()
        self.redraw()

    def let_go(self) -> None:
        self._fleet, self._pools, self._texts, self._drawn, self.survey = None, {}, {}, {}, Survey()

    def _domain_of(self, pool: str, state: NodeState) -> str:
        return state.host.node.labels.get(self._levels.get(pool, ""), "") if state.host.node else ""

    @property
    def domain(self) -> tuple[str, str] | None:
        """The label and the value of the selected node's domain."""
        tile = self._tiles[self._tile] if self._tiles else None
        return (self._levels[tile.pool], tile.domain) if tile and tile.domain else None

    def _searched(self, state: NodeState) -> str:
        known = self._texts.get(state.name)
        if known is None or known[0] is not state:
            words = (_text_of(card) for offer in state.offers if offer.total <= 1024 for card in cards(state, offer))
            known = self._texts[state.name] = (state, " ".join((state.name, *words)))
        return known[1]

    def _retile(self) -> None:
        here = self._tiles[self._tile][:3] if self._tiles else None
        self._tiles = [
            _Tile(pool, node, start, min(_PER_TILE, total - start), domain)
            for pool, node, total, domain in self._shape
            for start in range(0, min(total, 1024), _PER_TILE)
        ]
        found = (index for index, tile in enumerate(self._tiles) if tile[:3] == here)
        self._tile = next(found, max(0, min(self._tile, len(self._tiles) - 1)))
        self._cell = min(self._cell, self._tiles[self._tile].size - 1) if self._tiles else 0
        self._node_names.learn(tile.node for tile in self._tiles)
        self._longest_names = {
            pool: max(len(self._node_names.brief(tile.node)) for tile in tiles)
            for pool, tiles in groupby(self._tiles, key=lambda tile: tile.pool)
        }
        self._lay_out()

    def _lay_out(self) -> None:
        """As few tiles across as lets the fleet fit. Coloured by holder, there is room to name them."""
        # By the terminal's size, because a message that takes a line must not rearrange the map.
        self._laid_out_for = self.app.size, self.colouring
        width, height = self.app.size.width, self.app.size.height - _OTHER_LINES
        room = max(_NAME_BESIDE_ANOTHER, name_room(width))
        own = {pool: min(longest, room) for pool, longest in self._longest_names.items()}
        # Pools whose names are about as long line up.
        self._name_widths = {pool: max(n for n in own.values() if n <= size + 4) for pool, size in own.items()}
        bare = max(self._name_widths.values(), default=0) + _BESIDES_NAME
        least = bare + (_NARROWEST_HOLDERS + 1) * (self.colouring == "holder")
        most, tiles = max(1, (width - 1) // least), Counter((tile.pool, tile.domain) for tile in self._tiles).values()
        fitting = (n for n in range(1, most) if sum(2 - count // -n for count in tiles) - 1 <= height)
        self._across = next(fitting, most)
        self._tile_width = max(bare, (width - 1) // self._across)
        self._lines, self._line_of, self._drawn = [], [], {}
        for index, tile in enumerate(self._tiles):
            new_pool = not index or self._tiles[index - 1].pool != tile.pool
            if new_pool:
                self._lines += ([""] if index else []) + [tile.pool]
            if tile.pool in self._levels and (new_pool or self._tiles[index - 1].domain != tile.domain):
                self._lines.append(_Domain(tile.pool, tile.domain))
            last = self._lines[-1]
            if not isinstance(last, range) or len(last) == self._across:
                self._lines.append(range(index, index + 1))
            else:
                self._lines[-1] = range(last.start, index + 1)
            self._line_of.append(len(self._lines) - 1)

    def _cards(self, tile: _Tile) -> list[Card]:
        assert self._fleet is not None
        state = self._fleet.nodes[tile.node]
        found = cards(state, state.offer(tile.pool), self._pools[tile.pool].free is not None)
        return found[tile.start : tile.start + tile.size]

    def narrow(self, wanted: str) -> None:
        self.wanted, self._tile, self._cell = wanted, 0, 0
        self._texts = self._texts if wanted else {}
        if self._fleet:
            self.show(self._fleet, self._empty)
        for index, tile in enumerate(self._tiles[:200] if wanted else ()):
            if hits := [cell for cell, card in enumerate(self._cards(tile)) if self._is_wanted(tile, card)]:
                self._go(index, hits[0])
                break

    def _is_wanted(self, tile: _Tile, card: Card) -> bool:
        if not self.wanted or self._fleet is None:
            return True
        labels = labels_on(self._fleet.nodes[tile.node], card.holders, self.wanted)
        return matches(f"{tile.pool} {tile.domain} {tile.node} {_text_of(card)}", self.wanted, labels)

    def _go(self, tile: int, cell: int) -> None:
        self._tile, self._cell = tile, min(cell, self._tiles[tile].size - 1)
        self.redraw()
        self.post_message(Moved())

    def action_aside(self, step: int) -> None:
        if self._tiles and 0 <= self._cell + step < self._tiles[self._tile].size:
            self._go(self._tile, self._cell + step)
        elif 0 <= self._tile + step < len(self._tiles):
            self._go(self._tile + step, 0 if step > 0 else _PER_TILE)

    def move(self, lines: int) -> bool:
        if not self._tiles:
            return False
        runs = [line for line in self._lines if isinstance(line, range)]
        row = next(index for index, run in enumerate(runs) if self._tile in run)
        target = runs[max(0, min(row + lines, len(runs) - 1))]
        self._go(target[min(self._tile - runs[row].start, len(target) - 1)], self._cell)
        return target is not runs[row]

    def on_click(self, event: events.Click) -> None:
        run = self._lines[self.first + event.y] if self.first + event.y < len(self._lines) else ""
        column, within = divmod(event.x, self._tile_width)
        if isinstance(run, range) and column < len(run):
            name_width = self._name_widths[self._tiles[run[column]].pool]
            self._go(run[column], max(0, (within - name_width - 3) // 2))
            if event.chain > 1:
                self.post_message(Chosen())

    def draw(self, width: int, height: int) -> list[list[Span]]:
        if self._fleet is None:
            return []
        if not self._tiles:
            text = (
                f"Nothing matches “{self.wanted}”. {shown('back')} clears the filter." if self._pools else self._empty
            )
            return [[], spans([(f" {text}", "dim")])]
        if self._laid_out_for != (self.app.size, self.colouring):
            self._lay_out()
        line = self._line_of[self._tile]
        for index in (line - 1 - bool(self._levels), line):  # The lines above may name the pool and the domain.
            self.scroll_to_show(index, height, len(self._lines))
        lines = self._lines[self.first : self.first + height]
        tiles = [index for each in lines if isinstance(each, range) for index in each]
        held = (self._fleet.nodes[self._tiles[index].node].placements for index in tiles)
        self._workloads.learn(p.workload.partition("/")[2] for placements in held for p in placements)
        names = []
        for pool, indexes in groupby(tiles, key=lambda index: self._tiles[index].pool):
            whole = [spans([(self._tiles[index].node, "bold" if index == self._tile else "dim")]) for index in indexes]
            names += self._node_names.fitted(whole, self._name_widths[pool])
        self._drawn = {index: self._tile_in_view(index, name) for index, name in zip(tiles, names, strict=True)}
        visible = [*map(self._draw_line, lines)]
        return self.framed(visible, width, height, len(self._lines))

    def _draw_line(self, line: str | _Domain | range) -> list[Span]:
        if isinstance(line, range):
            return [span for index in line for span in self._drawn[index].line]
        if isinstance(line, _Domain):
            level = level_name(self._levels[line.pool])
            states = (s for s in self._pools[line.pool].nodes if self._domain_of(line.pool, s) == line.name)
            free = None if self._pools[line.pool].free is None else sum(s.offer(line.pool).free for s in states)
            name = domain_name(self._levels[line.pool], line.name) if line.name else f"in no {level}"
            return spans([(f"  {name}", "accent"), (f"  {number(free)} free", "dim")])
        if not line:
            return []
        pool = self._pools[line]
        sums = f"  {counted(pool.total, pool.unit)}, {pool.held:,} held, {number(pool.free)} free"
        return spans([(f" {pool.name}", "bold"), (sums, "dim")])

    def _tile_in_view(self, index: int, name: list[Span]) -> _Drawn:
        """Most are as they were in the last drawing."""
        assert self._fleet is not None
        tile, before = self._tiles[index], self._drawn.get(index)
        state, known = self._fleet.nodes[tile.node], self._pools[tile.pool].free is not None
        looks: tuple[object, ...] = (
            tile,
            name,
            known,
            self._cell if index == self._tile else None,
            self.wanted,
            self.colouring,
        )
        looks += (self.survey.utilisation,) if self.colouring == "utilisation" else ()
        if before and before.state is state and before.looks == looks:
            return before
        return _Drawn(state, looks, self._draw_tile(index, name))

    def _draw_tile(self, index: int, name: list[Span]) -> list[Span]:
        tile, here = self._tiles[index], index == self._tile
        name_width = self._name_widths[tile.pool]
        line = [(" ", ""), *fit(name, name_width + 1)]
        chosen = self._cell if here else -2
        listed = self._cards(tile)
        for cell, card in enumerate(listed):
            glyph, tone = self._glyph(card)
            tone = tone if self._is_wanted(tile, card) else "dim"
            line += [("[", "cursor") if cell == chosen else ("]", "cursor") if cell == chosen + 1 else (" ", "")]
            line += [(glyph, f"{tone} cursor" if cell == chosen else tone)]
        line += [("]", "cursor")] if chosen == tile.size - 1 else []
        if (room := self._tile_width - name_width - _BESIDES_NAME - 1) < _NARROWEST_HOLDERS:
            return fit(line, self._tile_width)
        holders = {p.workload.partition("/")[2]: self._tone(p) for card in listed for p in card.holders}
        return [*fit(line, name_width + _BESIDES_NAME), *fit(self._holders(holders, room), room), (" ", "")]

    def _holders(self, tones: dict[str, str], width: int) -> list[Span]:
        """As many as can be read, and a count of the rest."""
        names, room = [spans([each]) for each in tones.items()], width + 1
        ends = [*accumulate(width_of(name) + 1 for name in names)]
        whole = sum(end <= (room if end == ends[-1] else room - len("+9 ")) for end in ends)
        count = min(len(names), max(1, whole, room // _HOLDER))
        more = [(f"+{len(names) - count}", "dim")] if count < len(names) else []
        names, room = names[:count], room - width_of(more) - len(more)
        if sum(width_of(name) + 1 for name in names) > room:
            names = self._workloads.fitted(names, room // len(names) - 1)
        return [span for name in filter(None, (*names, more)) for span in ((" ", ""), *name)][1:]

    def _tone(self, holder: Placement) -> str:
        if self.colouring == "utilisation":
            return self._load(holder, None)[1]
        return holder_tone(f"{holder.namespace}/{holder.workload}") if self.colouring == "holder" else "accent"

    def _load(self, holder: Placement, gpu: str | None) -> Span:
        shares, run = self.survey.utilisation, self.survey.of_placement.get(holder.key)
        if run and run.state is RunState.HUNG:
            return _HUNG
        share = shares.get(gpu or "", shares.get(holder.key))
        return _IDLE["unknown"] if share is None else next(look for least, look in _LOADS if share >= least)

    def _glyph(self, card: Card) -> Span:
        if not card.holders:
            return _IDLE[card.state]
        if any(holder.trouble or holder.stale for holder in card.holders):
            return "!", "bad bold"
        if self.colouring == "utilisation":
            return self._load(card.holders[0], card.uuid)
        return "◆" if len(card.holders) > 1 else "■", self._tone(card.holders[0])
