"""The base of every widget here: it draws only what is visible, and repaints only the cells that changed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from poolwatch.widgets.palette import DARK, LIGHT
from poolwatch.widgets.text import Cell, Span, fit, spans, width_of, wrap

_GROWS_TO_ONE_IN = 6


@lru_cache(maxsize=512)
def _style(tone: str, dark: bool, colourless: bool) -> Style:
    palette, words = DARK if dark else LIGHT, tone.split()
    bold = "bold" in words or "heading" in words
    if colourless:
        return Style(bold=bold, reverse="cursor" in words or "badge" in words)
    colour = next((palette.tones[word] for word in words if word in palette.tones), palette.text)
    if "badge" in words:
        return Style(color=palette.background, bgcolor=colour, bold=True)
    behind = palette.cursor if "cursor" in words else palette.panel if "panel" in words else palette.background
    return Style(color=colour, bgcolor=behind, bold=bold)


def backed(line: Sequence[Span], tone: str) -> list[Span]:
    return [(text, f"{own} {tone}") for text, own in line]


def scroll_marks(offset: int, height: int, total: int) -> list[Span]:
    """One cell for each visible line."""
    if total <= height or height <= 0:
        return [(" ", "")] * height
    size = max(1, height * height // total)
    start = round(offset / (total - height) * (height - size))
    return [("┃" if start <= y < start + size else " ", "dim") for y in range(height)]


def _changed(before: Sequence[Span], after: Sequence[Span], width: int) -> tuple[int, int]:
    def shared(pairs: "zip[tuple[Span, Span]]") -> int:
        same = []
        for one, other in pairs:
            if one != other:
                break
            same.append(one)
        return width_of(same)

    return shared(zip(before, after, strict=False)), width - shared(zip(before[::-1], after[::-1], strict=False))


class _Line(Strip):
    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        """A Strip that stays whole would cache itself, and so be left to the cycle collector."""
        cuts = [cut for cut in cuts if cut <= self.cell_length]
        return [self] if cuts == [self.cell_length] else super().divide(cuts)


class Canvas(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Canvas { height: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.painted: list[list[Span]] = []
        self._strips: dict[int, tuple[object, Strip]] = {}

    @property
    def takes_keys(self) -> bool:
        """`has_focus` follows a message later, which is too late for a key that arrived together with Tab."""
        return self.is_attached and self.screen.focused is self

    def draw(self, width: int, height: int) -> Sequence[Sequence[Span]]:
        """The visible lines."""
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        drawn = list(self.draw(width, height))[:height]
        before, self.painted = self.painted, [fit(line, width) for line in drawn + [[]] * (height - len(drawn))]
        if len(before) != height:
            self.refresh()
            return
        for y, (old, new) in enumerate(zip(before, self.painted, strict=True)):
            if old != new:
                start, end = _changed(old, new, width) if width_of(old) == width else (0, width)
                self.refresh(Region(start, y, max(1, end - start), 1))

    def set_height(self, height: int) -> None:
        if self.styles.height is None or self.styles.height.cells != height:
            self.styles.height = height

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        # Textual would restyle the whole widget, and no style here depends on focus.
        self.redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        """It has no border, padding or tint, so Textual's pass over every line for those is left out."""
        look = self.size.width, self.app.current_theme.dark, self.app.no_color
        for y in crop.line_range:
            line = self.painted[y] if y < len(self.painted) else []
            if y not in self._strips or self._strips[y][0] != (line, look):
                self._strips[y] = (line, look), self._strip(line, *look)
        return [self._strips[y][1].crop(*crop.column_span) for y in crop.line_range]

    def _strip(self, line: Sequence[Span], width: int, dark: bool, colourless: bool) -> Strip:
        segments = [*Segment.simplify(Segment(text, _style(tone, dark, colourless)) for text, tone in line if text)]
        segments = Segment.adjust_line_length(segments, width, _style("", dark, colourless))
        for each in self.get_line_filters():
            segments = each.apply(segments, self.styles.background)
        return _Line(segments, width)


class Caption(Canvas):
    """A few wrapped lines. It is as tall as they are, up to `most`, or with `ruled` at least that tall."""

    DEFAULT_CSS = "Caption { height: 0; }"

    def __init__(self, most: int = 3, ruled: bool = False, tone: str = "") -> None:
        super().__init__()
        self._most, self._ruled, self._tone = most, ruled, tone
        self._lines: list[list[Span]] = []
        self._grown = 0

    def show(self, lines: Sequence[Cell], most: int | None = None) -> None:
        self._lines, self._most = [spans(line) for line in lines], self._most if most is None else most
        self._fit_height()
        self.redraw()

    def on_resize(self) -> None:
        self._fit_height()

    def _wrapped(self, width: int) -> list[list[Span]]:
        return [part for line in self._lines[: max(self._most, self._grown) + 1] for part in wrap(line, width - 2)]

    def _fit_height(self) -> None:
        lines = len(self._wrapped(self.size.width or self.app.size.width))
        if self._ruled and lines:
            # It grows for long names, and stays so, or what is above would jump with each move of the cursor.
            self._grown = min(max(self._grown, lines), self.app.size.height // _GROWS_TO_ONE_IN)
            self.set_height(max(self._most, self._grown) + 1)
        else:
            self.set_height(min(self._most, lines))

    def draw(self, width: int, height: int) -> list[list[Span]]:
        lines = [[("─" * width, "dim")]] * self._ruled + [[(" ", ""), *line] for line in self._wrapped(width)]
        if len(lines) > height:
            lines[height - 1].append((" …", "dim"))
        return [backed(fit(line, width), self._tone) for line in lines] if self._tone else lines
