"""A rule that a history only names can neither admit a pod nor refuse it."""

from collections.abc import Iterator
from typing import Self

from poolwatch.core.model.verdicts import Refusal, Rule
from poolwatch.core.scheduling.filters.base import Candidate, Filter, Screen, doubt
from poolwatch.core.scheduling.index import ClusterIndex
from poolwatch.core.scheduling.what_if import WhatIf


class Unevaluated(Filter):
    static = True

    def __init__(self, index: ClusterIndex, rules: tuple[str, ...]) -> None:
        super().__init__(index, rules)
        self._rules = rules

    @classmethod
    def prepare(cls, index: ClusterIndex, candidate: Candidate) -> Self | None:
        rules = candidate.pod.need.constraints.unevaluated
        return cls(index, rules) if rules else None

    def refusals(self, node: int, state: WhatIf) -> Iterator[Refusal]:
        return map(doubt, self._rules)

    def screen(self, among: int, state: WhatIf) -> Screen:
        return {Rule.NOT_EVALUATED: self.index.every_node}
