"""Lines of toned text. Nothing here reads markup, so what a cluster says is only ever text."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache

from rich.cells import cell_len, get_character_cell_size

from poolwatch.core.words import printable

# A text and its tone: a key of the palette, or several with spaces between.
Span = tuple[str, str]
Line = Sequence[str | Span]
Cell = str | Line

# Nothing may become a single quote, which would end the quoting of a name in a printed command.
_ASCII = str.maketrans(
    dict(
        zip(
            "▂▃▅▆▇┤□█▒░■◆×·…→←↑↓▸▲▼━─│┃▔▁“”≥▀▄▌▐▖▗▘▝▙▚▛▜▞▟",
            '_.o##|o#+.#@x.~><^v>^v=-||--"">' + "#" * 14,
            strict=True,
        )
    )
)


def spans(cell: Cell) -> list[Span]:
    parts = (cell,) if isinstance(cell, str) else cell
    return [(printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts]


def toned(text: str, tone: str) -> Line:
    return [(text, tone)]


def plain(cell: Cell) -> str:
    return "".join(text for text, _ in spans(cell))


cells_of = lru_cache(maxsize=4096)(cell_len)


def width_of(line: Sequence[Span]) -> int:
    return sum([len(text) if text.isascii() else cells_of(text) for text, _ in line])


def _head(line: Sequence[Span], width: int) -> list[Span]:
    kept = []
    for text, tone in line:
        part = text[:width]
        while (size := cell_len(part)) > width:
            part = part[:-1]
        kept.append((part, tone))
        width -= size
        if part != text:
            break
    return kept


def fit(line: Sequence[Span], width: int, right: bool = False) -> list[Span]:
    """Exactly `width` cells. What is too long is cut at its end."""
    if width <= 0:
        return []
    if (taken := width_of(line)) > width:
        line = [*_head(line, width - 1), ("…", "dim")]
        taken = width_of(line)
    padding = (" " * (width - taken), "")
    return [padding, *line] if right else [*line, padding]


def wrap(line: Sequence[Span], width: int) -> Iterator[list[Span]]:
    """Breaks at spaces where it can. Later lines hang under the first span's end if that is a label."""
    if width_of(line) <= width or width < 8:
        yield list(line)
        return
    lead = line[0][0]
    hang = len(lead) if lead.endswith("  ") and len(lead) < width // 3 else len(lead) - len(lead.lstrip()) + 2
    hang = min(hang, width // 3)
    current: list[Span] = []
    used = 0
    for text, tone in line:
        for word in re.findall(r"\S+ *| +", text):
            if hang < used and used + cell_len(word.rstrip()) > width >= hang + cell_len(word.rstrip()):
                yield _trimmed(current)
                current, used = [(" " * hang, "")], hang
            while used + cell_len(word.rstrip()) > width:
                part = _head([(word, tone)], max(0, width - used))[0][0]
                # A long name reads best when it is broken between its words.
                part = part[: max(map(part.rfind, "-/")) + 1] if re.search("[-/].{0,12}$", part[1:]) else part
                yield _trimmed([*current, (part, tone)])
                word, current, used = word[len(part) :], [(" " * hang, "")], hang
            current.append((word, tone))
            used += cell_len(word)
    yield _trimmed(current)


def _trimmed(line: list[Span]) -> list[Span]:
    while line and not line[-1][0].strip():
        line.pop()
    return [*line[:-1], (line[-1][0].rstrip(), line[-1][1])] if line else line


@lru_cache(maxsize=4096)
def in_ascii(text: str) -> str:
    """The same width, in characters that any terminal has."""
    text = text.translate(_ASCII)
    if text.isascii():
        return text
    braille = range(0x2801, 0x2900)
    return "".join(c if c.isascii() else "*" if ord(c) in braille else "?" * get_character_cell_size(c) for c in text)


def local_time(at: float, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return time.strftime(pattern, time.localtime(at))
