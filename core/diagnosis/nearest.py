"""The nodes that come closest to taking a pod, and what each lacks."""

import heapq

from msgspec import Struct

from poolwatch.core.diagnosis.verdicts import Diagnosis
from poolwatch.core.model.fleet import NodeState, Offer
from poolwatch.core.model.verdicts import Obstacle, Refusal, Rule, Verdict

_NEAREST = 5


class NearNode(Struct, frozen=True):
    state: NodeState
    offer: Offer
    refusals: tuple[Refusal, ...]

    def by(self, *rules: Rule) -> list[Refusal]:
        return [refusal for refusal in self.refusals if refusal.rule in rules]

    @property
    def obstacles(self) -> set[Obstacle]:
        return {refusal.obstacle for refusal in self.refusals} - {Obstacle.NOT_EVALUATED}


def nearest_nodes(diagnosis: Diagnosis, verdict: Verdict) -> tuple[NearNode, ...]:
    """The one that the verdict names comes first."""
    fit, waiting = diagnosis.fit, diagnosis.waiting
    # Where holders are hidden, no shortfall is known.
    known = (planner for planner in diagnosis.usable or diagnosis.offering if planner.pool.free is not None)
    numbers = fit.scheduler.index.numbers
    found = (NearNode(s, offer, fit.refusals(numbers[s.name])) for planner in known for s, offer in planner.offers)

    def distance(near: NearNode) -> tuple[object, ...]:
        name, obstacles = near.state.name, near.obstacles
        if not obstacles:
            return name != verdict.node, False, not near.offer.open, -near.offer.room, name
        telling = obstacles == {verdict.obstacle} - {Obstacle.GPUS} and near.offer.open
        blocked = bool(obstacles - {Obstacle.GPUS, Obstacle.RESOURCE} or near.by(Rule.CLOSED))
        gpus = sum(refusal.count for refusal in near.by(Rule.GPUS))
        short = sum(r.count / fit.pod.need.of(r.subject) for r in near.by(Rule.RESOURCE, Rule.NOT_OFFERED))
        taints = len(near.state.host.node.taints) if near.state.host.node else 0
        too_small = near.offer.total < waiting.count
        return name != verdict.node, True, too_small, not telling, blocked, gpus, len(obstacles), short, taints, name

    return tuple(heapq.nsmallest(_NEAREST, found, key=distance))
