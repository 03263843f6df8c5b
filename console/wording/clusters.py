"""Answers that span clusters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from poolwatch.console.wording.jobs import verdict_line
from poolwatch.console.wording.parts import Lines, section
from poolwatch.console.wording.subjects import card_gist
from poolwatch.core.inventory.cards import cards
from poolwatch.core.model.fleet import Fleet
from poolwatch.core.model.jobs import JobVerdict
from poolwatch.core.words import counted, some
from poolwatch.widgets.names import Names
from poolwatch.widgets.text import Cell, plain, spans, toned

_MOST_CARDS, _WIDEST_NAME = 50, 24


class Reply(NamedTuple):
    """One cluster's answer as JSON and in words, or why it has none."""

    context: str
    document: Mapping[str, Any] | None
    lines: Sequence[Cell]
    error: str | None = None

    @property
    def fits(self) -> bool | None:
        return self.document.get("fits") if self.document else None

    @property
    def probably_fits(self) -> bool:
        return bool(self.document and self.document.get("approximate", {}).get("fits"))


def _labelled(lines: Sequence[tuple[str, Cell]]) -> Lines:
    width = min(_WIDEST_NAME, max((len(context) for context, _ in lines), default=0))
    names = Names().fitted([spans(context) for context, _ in lines], width)
    return (
        [(f"{plain(name):<{width}}  ", "accent"), *spans(line)] for name, (_, line) in zip(names, lines, strict=True)
    )


def each_reply(replies: Sequence[Reply]) -> Lines:
    for reply in replies:
        yield from (*section(reply.context), *(reply.lines or [toned(reply.error or "", "warn")]))


def where_it_starts(replies: Sequence[Reply]) -> Lines:
    starts = [reply.context for reply in replies if reply.fits]
    likely = [reply.context for reply in replies if reply.probably_fits]
    unsure = any(reply.document and reply.fits is None for reply in replies)
    if starts:
        yield toned(f"It would start now in {some(starts, 10)}", "bold")
    elif likely:
        yield toned(f"It would probably start now in {some(likely, 10)}", "bold")
    else:
        yield toned(f"No cluster that answered {'is known to' if unsure else 'would'} start it now", "bold")
    ordered = sorted(replies, key=lambda reply: (not reply.fits, not reply.probably_fits, not reply.document))
    yield from _labelled([(r.context, r.lines[0] if r.lines else toned(r.error or "", "warn")) for r in ordered])
    yield from each_reply([reply for reply in ordered if reply.lines])


def same_job_lines(verdicts: Mapping[str, JobVerdict | str]) -> Lines:
    """A string says why a cluster has no verdict. Those where it fits come first."""

    def line(found: JobVerdict | str) -> Cell:
        return toned(found.partition(": ")[0], "dim") if isinstance(found, str) else verdict_line(found)

    ordered = sorted(verdicts.items(), key=lambda each: 2 if isinstance(each[1], str) else not each[1].fits)
    return _labelled([(context, line(found)) for context, found in ordered])


class Sighting(NamedTuple):
    """The cards of one cluster that a UUID matches, and how many of its cards have no known UUID."""

    cards: list[list[Cell]]
    unnamed: int


def sighting(fleet: Fleet, uuid: str) -> Sighting:
    every = [
        (state, card)
        for pool in fleet.pools
        for state in pool.nodes
        for card in cards(state, state.offer(pool.name), pool.free is not None)
    ]
    found = [(state, card) for state, card in every if card.uuid and uuid.lower() in card.uuid.lower()]
    # Shares of one card have one UUID, and its idle shares say nothing of who holds it.
    held = {card.uuid for _, card in found if card.holders}
    shown = {(card.uuid, card.holders and card.holders[0].key): (state, card) for state, card in found}
    gists = [
        card_gist(state, card, fleet.at) for state, card in shown.values() if card.holders or card.uuid not in held
    ]
    return Sighting(gists, sum(not card.uuid for _, card in every))


def who_holds(uuid: str, sightings: Mapping[str, Sighting | str]) -> Iterator[Cell]:
    known = {context: each for context, each in sightings.items() if not isinstance(each, str)}
    for context, each in known.items():
        for name, *rest in each.cards[:_MOST_CARDS]:
            yield from ([(f"{context}  ", "accent"), *spans(name)], *([("  ", ""), *spans(line)] for line in rest))
        if each.cards[_MOST_CARDS:]:
            yield toned(f"{context}: and {len(each.cards) - _MOST_CARDS:,} more; give more of the UUID", "dim")
    if not any(each.cards for each in known.values()):
        yield toned(f"No known UUID has {uuid} in it.", "bold")
        for context, each in known.items():
            if each.unnamed:
                yield toned(f"{context} has {counted(each.unnamed, 'gpu')} whose UUID is not known.", "warn")
    yield from (
        toned(f"{name} was not asked: {why}", "warn") for name, why in sightings.items() if isinstance(why, str)
    )
