"""Keeps a recorder's summary of the pools published."""

import asyncio
import math
import time
from collections.abc import Callable

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.summary import NAME, NAMESPACE, publish_summary
from poolwatch.backends.sources.feed import Feed
from poolwatch.core.diagnosis.estimate import summarised
from poolwatch.core.errors import PoolwatchError

# A change is published this soon. With none, the time still is, so that readers can tell quiet from gone.
_SOONEST, _LATEST = 10.0, 60.0


async def keep_published(api: Api, feed: Feed, say: Callable[[str], None]) -> None:
    """For a feed that has loaded. What goes wrong is said once, and never stops the recording."""
    pools, published_at, said = None, -math.inf, ""
    while True:
        summary = summarised(feed.fleet, time.time()) if feed.fleet else None
        news = said
        if summary is None:
            news = "warning: Pool totals are not published while some pods or nodes cannot be read"
        elif summary.pools != pools or time.monotonic() - published_at >= _LATEST:
            try:
                await publish_summary(api, summary)
                pools, published_at = summary.pools, time.monotonic()
                news = f"Publishing pool totals in the ConfigMap {NAMESPACE}/{NAME}"
            except PoolwatchError as error:
                news = f"warning: Cannot publish pool totals: {error}"
        if news != said:
            say(said := news)
        await asyncio.sleep(_SOONEST)
