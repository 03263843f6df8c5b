"""The colours behind each tone. No meaning rests on them: a word or a glyph always says the same."""

import zlib
from typing import NamedTuple

_HOLDERS = 8


class Palette(NamedTuple):
    background: str
    panel: str
    cursor: str
    text: str
    tones: dict[str, str]


def _tones(dim: str, accent: str, good: str, warn: str, bad: str, holders: str) -> dict[str, str]:
    named = {"dim": dim, "heading": dim, "accent": accent, "command": accent, "good": good, "warn": warn, "bad": bad}
    return named | {f"holder{index}": colour for index, colour in enumerate(holders.split())}


DARK = Palette(
    "#11151c",
    "#1c2330",
    "#2a3b57",
    "#d9dfe8",
    _tones(
        *("#8793a5", "#62aefc", "#5fd38d", "#f0b955", "#ff7b80"),
        holders="#62aefc #c39bff #4fd1d9 #ff9bd0 #d8d58a #8f9dff #e6a988 #b4c7dc",
    ),
)
LIGHT = Palette(
    "#fbfbf9",
    "#e8ebf0",
    "#cfe0f7",
    "#1d2430",
    _tones(
        *("#5c6878", "#0b5fc0", "#11783a", "#945c00", "#c1232d"),
        holders="#0b5fc0 #7a3fd0 #077f88 #bd2f82 #77720a #4652d6 #a8552a #44607f",
    ),
)


def holder_tone(name: str) -> str:
    return f"holder{zlib.crc32(name.encode(errors='replace')) % _HOLDERS}"
