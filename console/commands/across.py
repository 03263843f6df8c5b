"""One question to the history of one cluster or of each of several, and their answers side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from poolwatch.console.columns.across import side_by_side
from poolwatch.console.commands.recorded import Opened, opened
from poolwatch.console.flags.options import Options
from poolwatch.console.output import SIMULATED, print_filled, tell
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.words import some
from poolwatch.widgets.columns import Column, Row

_Found = TypeVar("_Found")
_AT_ONCE = 32


@dataclass(frozen=True)
class Answers(Generic[_Found]):
    # In the order of `--contexts`, without twins. It is empty without that flag.
    contexts: Sequence[str]
    # Each source's history is closed by now.
    found: dict[str, tuple[Opened, _Found]]
    errors: dict[str, str]

    @property
    def left_out(self) -> str:
        return f"This leaves out {some([*self.errors], 10)}." if self.errors else ""

    def document(self, key: str, part: Callable[[Opened, _Found], Any]) -> Any:
        parts = {context: part(*each) for context, each in self.found.items()}
        if not self.contexts:
            return parts[""]
        return {"clusters": [{"context": c, key: parts.get(c), "error": self.errors.get(c)} for c in self.contexts]}

    def print_table(
        self,
        table: Callable[[Opened, _Found], tuple[Sequence[Column[Row]], Sequence[Row]]],
        order: Callable[[Row], Any],
    ) -> list[Row]:
        """Returns the rows. One cluster's keep the order that they have."""
        tables = {context: table(*each) for context, each in self.found.items()}
        if not self.contexts:
            columns, rows = tables[""]
            if rows:
                print_filled(columns, rows)
            return [*rows]
        together = sorted(
            ((c, row) for c, (_, rows) in tables.items() for row in rows), key=lambda each: order(each[1])
        )
        if together:
            print_filled(side_by_side({context: columns for context, (columns, _) in tables.items()}), together)
        return [row for _, row in together]

    def finish(self) -> None:
        if not self.found:
            raise PoolwatchError("None of the clusters' histories could be read")
        if self.errors:
            tell(f"warning: {self.left_out}")


def ask_each(options: Options, ask: Callable[[Opened], _Found], at: float | None = None) -> Answers[_Found]:
    """Several clusters are asked at once, and what each has to say is then told under its name."""
    if not options.contexts:
        with opened(options, tell, at) as source:
            return Answers((), {"": (source, ask(source))}, {})

    from poolwatch.console.clusters import Member, members, twins

    chosen = members(options)
    said: dict[str, list[str]] = {member.context: [] for member in chosen}
    found: dict[str, tuple[Opened, _Found]] = {}
    errors: dict[str, str] = {}

    def answer(member: Member) -> tuple[Opened, _Found] | str:
        try:
            with opened(member.options, said[member.context].append, at) as source:
                return source, ask(source)
        except PoolwatchError as error:
            return str(error)

    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for context, outcome in zip(said, threads.map(answer, chosen), strict=True):
            if isinstance(outcome, str):
                errors[context] = outcome
                said[context].append(f"warning: {outcome}")
            else:
                found[context] = outcome
    for context, first in twins({context: source.origin for context, (source, _) in found.items()}).items():
        tell(f"warning: {context} is the same cluster as {first}, and is left out")
        del found[context], said[context]
    if options.demo:
        tell(f"warning: {SIMULATED}")
    for context, messages in said.items():
        for message in messages:
            text = message.removeprefix("warning: ")
            if not (options.demo and text == SIMULATED):
                tell(f"{message.removesuffix(text)}{context}: {text}")
    return Answers([*said], found, errors)
