"""The pieces that pages of text are made of."""

from collections.abc import Iterable, Iterator

from poolwatch.core.planning.steering import Command
from poolwatch.widgets.text import Cell, spans, toned

Lines = Iterator[Cell]
_LABEL = 10


def fact(label: str, value: Cell) -> Cell:
    return [(f"{label:<{_LABEL}}  ", "dim"), *spans(value)]


def facts(label: str, values: Iterable[Cell]) -> Lines:
    for position, value in enumerate(values):
        yield fact("" if position else label, value)


def section(title: str) -> Lines:
    yield ""
    yield toned(title, "heading")


def commands(listed: Iterable[Command]) -> Lines:
    for command in listed:
        if command.why:
            yield toned(f"# {command.why}", "dim")
        yield toned(command.text, "command")


def commands_in(lines: Iterable[Cell]) -> list[str]:
    return [text for line in lines for text, tone in spans(line) if tone == "command"]
