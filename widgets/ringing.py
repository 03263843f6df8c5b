"""What makes a terminal ring, or show a desktop notification."""

from collections.abc import Mapping

from poolwatch.core.words import printable

_BELL = "\a"
_LONGEST = 200
_SPEAK_777 = ("foot", "rxvt")


def ring(text: str, way: str, environment: Mapping[str, str]) -> str:
    """The bell always rings: tmux marks the window for it, and a terminal ignores a notification that it lacks."""
    if way == "auto":
        way = "osc777" if environment.get("TERM", "").startswith(_SPEAK_777) else "osc9"
    if way == "bell":
        return _BELL
    # A semicolon would end the field, and a control character the sequence.
    body = printable(text)[:_LONGEST].replace(";", ",")
    sequence = f"\x1b]9;poolwatch: {body}\a" if way == "osc9" else f"\x1b]777;notify;poolwatch;{body}\a"
    if environment.get("TMUX"):
        sequence = f"\x1bPtmux;\x1b{sequence}\x1b\\"
    return _BELL + sequence
