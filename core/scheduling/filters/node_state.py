"""A node that is cordoned or out of order takes no pod. Poolwatch's own faults count too."""

from collections.abc import Iterator
from typing import Self

from poolwatch.core.health.node_health import CORDON
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.model.verdicts import Refusal, Rule
from poolwatch.core.scheduling.filters.base import Candidate, Filter
from poolwatch.core.scheduling.index import ClusterIndex
from poolwatch.core.scheduling.what_if import WhatIf

_CORDONED = Refusal(Rule.CLOSED, fault=Fault(FaultKind.CORDONED))


class NodeCondition(Filter):
    static = True

    def __init__(self, index: ClusterIndex, minds_cordon: bool) -> None:
        super().__init__(index, minds_cordon)
        self._minds_cordon = minds_cordon

    @classmethod
    def prepare(cls, index: ClusterIndex, candidate: Candidate) -> Self:
        return cls(index, bool(candidate.pod.need.constraints.untolerated((CORDON,))))

    def refusals(self, node: int, state: WhatIf) -> Iterator[Refusal]:
        info = self.index.nodes[node]
        if info.node.cordoned and self._minds_cordon:
            yield _CORDONED
        for fault in info.faults:
            yield Refusal(Rule.CLOSED, fault=fault)
