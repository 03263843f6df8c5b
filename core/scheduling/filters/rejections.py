"""A node whose kubelet keeps turning away pods of some size is taken to go on doing so."""

from collections.abc import Iterator
from typing import Self

from poolwatch.core.model.verdicts import Refusal, Rule
from poolwatch.core.scheduling.demand import plugin_asks
from poolwatch.core.scheduling.filters.base import Candidate, Filter, Screen
from poolwatch.core.scheduling.index import ClusterIndex
from poolwatch.core.scheduling.what_if import WhatIf


class Rejections(Filter):
    static = True

    def __init__(self, index: ClusterIndex, gpus: int) -> None:
        super().__init__(index, gpus)
        self._gpus = gpus

    @classmethod
    def prepare(cls, index: ClusterIndex, candidate: Candidate) -> Self | None:
        asks = plugin_asks(candidate.pod.need, index.snapshot.gpu_resources) if index.cautioned else ()
        return cls(index, sum(count for _, count in asks)) if asks else None

    def refusals(self, node: int, state: WhatIf) -> Iterator[Refusal]:
        cautions = self.index.nodes[node].cautions
        yield from (Refusal(Rule.REJECTED, fault=fault) for fault in cautions if self._gpus >= fault.count)

    def screen(self, among: int, state: WhatIf) -> Screen:
        return super().screen(among & self.index.cautioned, state)
