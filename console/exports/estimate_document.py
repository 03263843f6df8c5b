"""The JSON of a recorder's summary, and of what it says of a job."""

from typing import Any

from poolwatch.core.diagnosis.estimate import Estimate
from poolwatch.core.model.summary import PoolSummary, Summary
from poolwatch.core.words import timestamp


def _pool(pool: PoolSummary) -> dict[str, Any]:
    names = ("name", "unit", "total", "held", "free", "unavailable", "largest_free")
    return {name: getattr(pool, name) for name in names}


def summary_json(summary: Summary | None) -> dict[str, Any] | None:
    return {"at": timestamp(summary.at), "pools": [*map(_pool, summary.pools)]} if summary else None


def estimate_json(found: Estimate) -> dict[str, Any]:
    pools = [_pool(each.pool) | {"seats": each.seats, "quota_exceeded": each.quota} for each in found.pools]
    return {"at": timestamp(found.at), "fits": found.fits, "pools": pools}
