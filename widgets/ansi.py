"""Turns the colours in a program's output into tones. No escape sequence gets any further."""

import re
from collections.abc import Iterator

from poolwatch.widgets.text import Span

_ESCAPE = re.compile(
    r"\x1b\[(?P<style>[0-9;:]*)m"
    # Other control sequences, such as those that move the cursor; titles and links; and the short ones.
    r"|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?"
)
# Black and white would vanish on one background or the other.
_TONES = ("dim", "bad", "good", "warn", "accent", "holder1", "holder2", "")
_BY_CODE = {str(first + number): tone for first in (30, 90) for number, tone in enumerate(_TONES)} | {"39": ""}
_BY_INDEX = {str(number): tone for number, tone in enumerate(_TONES * 2)}


def coloured_lines(text: str) -> Iterator[list[Span]]:
    """A colour lasts across lines, as on a terminal. Backgrounds and colours beyond the first 16 are dropped."""
    tone, bold = "", False
    for line in text.splitlines():
        spans, start = [], 0
        for escape in (*_ESCAPE.finditer(line), None):
            if words := line[start : escape and escape.start()]:
                spans.append((words, f"{tone} bold".strip() if bold else tone))
            if escape:
                start = escape.end()
                tone, bold = (tone, bold) if escape["style"] is None else _restyled(tone, bold, escape["style"])
        yield spans


def _restyled(tone: str, bold: bool, style: str) -> tuple[str, bool]:
    codes = (code.lstrip("0") or "0" for code in style.split(";"))
    for code in codes:
        if code == "0":
            tone, bold = "", False
        elif code in ("1", "22"):
            bold = code == "1"
        elif code in ("38", "48", "58"):
            # The numbers that follow are a colour, and no codes.
            colour = [next(codes, "") for _ in range(1 if next(codes, "") == "5" else 3)]
            if code == "38":
                tone = _BY_INDEX.get(colour[0], "") if len(colour) == 1 else ""
        else:
            tone = _BY_CODE.get(code, tone)
    return tone, bold
