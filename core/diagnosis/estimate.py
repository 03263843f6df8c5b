"""Where a job would probably fit, from a recorder's summary of the pools."""

from collections import Counter
from typing import NamedTuple

from poolwatch.core.errors import PoolwatchError
from poolwatch.core.gangs.quotas import counts
from poolwatch.core.model.fleet import Fleet, Pool
from poolwatch.core.model.summary import PoolSummary, Summary
from poolwatch.core.words import near_names

# A recorder publishes every minute. Older figures than this say that it has stopped, and nothing of the present.
OUT_OF_DATE = 600


class PoolEstimate(NamedTuple):
    pool: PoolSummary
    seats: int
    # The namespace's quota that the job would go over.
    quota: str | None


class Estimate(NamedTuple):
    gpus: int
    pods: int
    at: float
    age: float
    pools: list[PoolEstimate]

    @property
    def roomy(self) -> list[str]:
        return [each.pool.name for each in self.pools if each.seats >= self.pods and not each.quota]

    @property
    def fits(self) -> bool | None:
        return None if self.age > OUT_OF_DATE else bool(self.roomy)


def _pool_summary(pool: Pool) -> PoolSummary:
    blocks = Counter(free for state in pool.nodes if (free := state.offer(pool.name).free))
    return PoolSummary(
        name=pool.name,
        unit=pool.unit,
        resource=pool.resources[0],
        total=pool.total,
        held=pool.held,
        free=pool.free or 0,
        unavailable=pool.unavailable,
        blocks=tuple(sorted(blocks.items(), reverse=True)),
    )


def summarised(fleet: Fleet, at: float) -> Summary | None:
    """None unless every figure is known, and current."""
    if fleet.origin.loading or fleet.origin.stale or not fleet.complete:
        return None
    return Summary(at, tuple(map(_pool_summary, fleet.pools)))


def estimate(fleet: Fleet, gpus: int, pods: int, pool: str | None, namespace: str | None) -> Estimate | None:
    """It counts GPUs alone. None if nothing is published, or this view needs no summary."""
    if (summary := fleet.published) is None:
        return None
    whole = [each for each in summary.pools if each.unit == "gpu"] or summary.pools
    chosen = [each for each in summary.pools if each.name == pool] if pool else whole
    if pool and not chosen:
        raise PoolwatchError(f"There is no pool {pool}. {near_names(pool, (each.name for each in summary.pools))}")
    own = [each for each in fleet.quotas if each.namespace and each.namespace == (namespace or fleet.origin.namespace)]
    over = {
        counts(each.resource): each.name
        for each in own
        if not each.scoped and (each.used or 0) + gpus * pods > each.hard
    }
    found = [PoolEstimate(each, each.seats(gpus), over.get(each.resource)) for each in chosen]
    return Estimate(gpus, pods, summary.at, max(0, fleet.at - summary.at), sorted(found, key=lambda each: -each.seats))
