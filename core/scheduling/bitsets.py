"""Sets of nodes or pods as the bits of one integer, so that a rule can answer for all of them at once."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

_Group = TypeVar("_Group", bound=Hashable)


def members(bits: int) -> Iterator[int]:
    """Lowest first."""
    digits, number = bin(bits)[::-1], -1
    while (number := digits.find("1", number + 1)) >= 0:
        yield number


def first(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def union(sets: Iterable[int]) -> int:
    found = 0
    for bits in sets:
        found |= bits
    return found


def bits_of(numbers: Iterable[int]) -> int:
    return union(1 << number for number in numbers)


def grouped(values: Iterable[_Group]) -> dict[_Group, int]:
    """The positions at which each value stands."""
    groups: dict[_Group, int] = {}
    for number, value in enumerate(values):
        groups[value] = groups.get(value, 0) | 1 << number
    return groups


class Thresholds:
    """Which of some amounts reach a given one."""

    def __init__(self, amounts: Iterable[int]) -> None:
        groups = grouped(amounts)
        self._amounts = sorted(groups)
        self._reaching = [0]
        for amount in reversed(self._amounts):
            self._reaching.append(self._reaching[-1] | groups[amount])
        self._reaching.reverse()

    def at_least(self, amount: int) -> int:
        return self._reaching[bisect_left(self._amounts, amount)]

    def highest(self, among: int) -> int:
        """Those of some, which must not be none, that have the largest amount."""
        beyond = bisect_left(self._reaching, True, key=lambda bits: not bits & among)
        return self._reaching[beyond - 1] & among
