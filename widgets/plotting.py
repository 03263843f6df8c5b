"""Plots drawn by plotext, as toned lines like all else. Only this reaches into plotext's private parts."""

from collections.abc import Callable
from typing import Any

from rich.text import Text
from textual_plotext import Plot

from poolwatch.widgets.text import Span

# plotext is given these numbers for colours, and they are read back as tones.
_TONES = ("accent", "good", "warn", "bad")
_FIRST = 100


def colour(tone: str) -> int:
    return _FIRST + _TONES.index(tone)


def plotted(width: int, height: int, plot: Callable[[Any], None]) -> list[list[Span]]:
    figure: Any = Plot()  # Its type hints leave out the sizing methods.
    figure.theme("clear")
    figure._limit_size(False, False)
    figure.plotsize(width, height)
    figure._set_size(width, height)  # As textual-plotext's own widget does: plotsize alone does not take.
    figure.frame(False)
    plot(figure)
    lines = []
    for text in Text.from_ansi(figure.build()).split():
        tones = ["dim"] * len(text.plain)
        for span in text.spans:
            number = getattr(getattr(span.style, "color", None), "number", None) or 0
            if 0 <= number - _FIRST < len(_TONES):
                tones[span.start : span.end] = [_TONES[number - _FIRST]] * (span.end - span.start)
        lines.append(list(zip(text.plain, tones, strict=True)))
    return lines
