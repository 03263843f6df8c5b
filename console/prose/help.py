"""The help screen."""

from poolwatch.console.prose.parts import Lines, section
from poolwatch.widgets.text import toned

_HELP = {
    "TO FIND OUT": (
        ("1", "how many GPUs are really free, and whether a large job can start"),
        ("f", "free GPUs as usable, reclaimable or stuck; Enter gives the plan"),
        ("4", "why each pod waits, and the gentlest fix; m gives the moves"),
        ("n", "whether a job would fit, before it is submitted"),
        ("3 /", "who holds a UUID, or what a workload holds"),
        ("7 /", "who held it before: type the UUID, and @1h or @03:10 for a moment"),
        ("5", "which container holds up a gang, and which quota blocks a Job"),
        ("p", "what a pool or node can really do; it asks before it runs"),
        ("e", "all of it as a file: Markdown for a ticket, or any other format"),
    ),
    "EVERYWHERE": (
        ("1-7", "Overview, GPUs, Placements, Pending, Readiness, Profiles, History"),
        ("Enter Esc", "open, and go back; Esc also clears the filter"),
        ("Up Down", "move; also j, k, PgUp, PgDn, Home and End"),
        ("Tab", "next pane"),
        ("/", "filter by any words of a name or UUID"),
        ("s S", "sort by the next column; reverse"),
        ("y", "copy the command, UUID or name, through the terminal (OSC 52)"),
        ("p P", "profile the node under the cursor; its whole pool"),
        ("w", "all warnings"),
        ("c", "switch to another context"),
        ("i", "sign in again, when a credential plugin must prompt"),
        (": ctrl+p", "command palette, with the light and dark themes"),
        ("? q", "help; quit"),
    ),
    "IN A VIEW": (
        ("g", "Placements: group by namespace or workload. GPUs: colour by state"),
        ("h", "the history of this GPU or workload"),
        ("l v", "in a gang or a pod: the container's log; probe it with gRPC health"),
        ("Left Right", "the next GPU, container, job size or bar"),
        ("+ -", "History: zoom. Split: the job size by one"),
    ),
    "REPLAY": (
        ("r", "start an hour ago, or go back to live; recording goes on"),
        ("t", "go to a time: 03:10, 2h, or 2026-12-01T10:00:00Z"),
        ("Space", "play or pause"),
        ("[ ]", "step to the previous or next placement or release"),
        ("< >", "slower, faster"),
    ),
    "WORDS": (
        ("free", "not held, and on a node that takes new pods"),
        ("unavail", "idle, but withdrawn or on a cordoned, unready or tainted node"),
        ("largest", "the most free GPUs on one node"),
        ("lost h", "GPU-hours held while the gang has waited for a rank"),
        ("unverified", "Ready and serving a port, but with no readiness probe"),
        ("~ +", "a time that is approximate; a count that may be higher"),
    ),
}


def help_lines() -> Lines:
    yield toned("Poolwatch never changes a workload or a node: it prints commands for you.", "dim")
    for title, entries in _HELP.items():
        yield from section(title)
        for keys, meaning in entries:
            yield [(f"{keys:<10}  ", "accent bold"), meaning]
