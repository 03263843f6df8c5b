"""A sample of a list of names, for a line that has more to say."""

from collections.abc import Sequence

from poolwatch.core.words import some

_LONG = 25


def a_few(names: Sequence[str]) -> str:
    """Two, or one where they are long. A host's domain does not count, since screens leave it out."""
    return some(names, 1 if any(len(name.partition(".")[0]) > _LONG for name in names[:2]) else 2)
