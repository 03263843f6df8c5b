"""The help screen."""

from collections.abc import Iterator, Mapping

from poolwatch.console.wording.parts import Lines, section
from poolwatch.widgets.keys import TABLE, Hint, Key, shown
from poolwatch.widgets.text import toned

# The names of the keys to press in turn, and what they answer.
_QUESTIONS = (
    ("Overview", "how many GPUs are really free, and whether a large job can start"),
    ("split", "free GPUs as usable, reclaimable or stuck; Enter gives the plan"),
    ("Pending", f"why each pod waits, and the gentlest fix; {shown('moves')} gives the moves"),
    ("fit", "whether a job would fit, before it is submitted"),
    ("Placements filter", "who holds a UUID, or what a workload holds"),
    ("History filter", "who held it before: type the UUID, and @1h or @03:10 for a moment"),
    ("Readiness", "which container holds up a gang, and which quota blocks a Job"),
    ("profile", "what a pool or node can really do; it asks before it runs"),
    ("export", "all of it as a file: Markdown for a ticket, or any other format"),
)
_WORDS = (
    ("free", "not held, and on a node that takes new pods"),
    ("unavail", "idle, but withdrawn or on a cordoned, unready or tainted node"),
    ("largest", "the most free GPUs on one node"),
    ("lost h", "GPU-hours held while the gang has waited for a rank"),
    ("unverified", "Ready and serving a port, but with no readiness probe"),
    ("~ +", "a time that is approximate; a count that may be higher"),
)


def _key_lines(keys: Mapping[str, Key]) -> Iterator[Hint]:
    lines: list[tuple[list[str], str]] = []
    for key in keys.values():
        lines += [([], key.help)] if key.help else []
        lines[-1][0].extend([key.shown] if key.shown else [])
    for pressed, meaning in lines:
        text = f"{pressed[0]}-{pressed[-1]}" if pressed[2:] else " ".join(pressed)
        # As ASCII the arrows would read as the keys < and >.
        yield text.replace("←", "Left").replace("→", "Right"), meaning


def help_lines() -> Lines:
    yield toned("The console changes no workload or node: it saves plans for poolwatch apply.", "dim")
    sections = {
        "TO FIND OUT": [(shown(*names.split()), answer) for names, answer in _QUESTIONS],
        **{part.value: [*_key_lines(keys)] for part, keys in TABLE.items()},
        "WORDS": [*_WORDS],
    }
    for title, entries in sections.items():
        yield from section(title)
        for keys, meaning in entries:
            yield [(f"{keys:<10}  ", "accent bold"), meaning]
