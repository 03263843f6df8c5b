"""The ConfigMap in which a recorder publishes its summary of the pools. Later releases only add keys to it."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.summary import PoolSummary, Summary

NAMESPACE, NAME = "poolwatch", "poolwatch-pools"
_PATH = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{NAME}"
_KEY = "pools.json"
_Count = Annotated[int, Meta(ge=0, le=2**40)]


class _Block(Struct):
    free: _Count
    nodes: _Count


class _Pool(Struct):
    name: str
    unit: str
    resource: str
    total: _Count
    held: _Count
    free: _Count
    unavailable: _Count
    largest_free: _Count
    blocks: list[_Block]


class _Document(Struct):
    at: Annotated[datetime, Meta(tz=True)]
    pools: list[_Pool]


class _ConfigMap(Struct):
    data: dict[str, str] = {}


async def publish_summary(api: Api, summary: Summary) -> None:
    pools = [*map(_stored, summary.pools)]
    text = msgspec.json.encode(_Document(datetime.fromtimestamp(int(summary.at), UTC), pools)).decode()
    try:
        await api.send("PATCH", _PATH, msgspec.json.encode(_ConfigMap({_KEY: text})), "application/merge-patch+json")
    except ApiError as error:
        why = {HTTPStatus.NOT_FOUND: "it does not exist", HTTPStatus.FORBIDDEN: "there is no permission to patch it"}
        if error.status not in why:
            raise
        raise PoolwatchError(
            f"{why[HTTPStatus(error.status)]}; deploy/recorder.yaml makes the ConfigMap {NAMESPACE}/{NAME} and its Role"
        ) from None


async def read_summary(api: Api) -> Summary | None:
    """None if the site publishes none, or not to this user."""
    try:
        text = msgspec.json.decode(await api.get(_PATH, timeout=5), type=_ConfigMap).data.get(_KEY)
        document = None if text is None else msgspec.json.decode(text, type=_Document)
    except ApiError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PoolwatchError(f"the ConfigMap {NAMESPACE}/{NAME} is damaged ({error})") from None
    return Summary(document.at.timestamp(), tuple(map(_loaded, document.pools))) if document else None


def _stored(p: PoolSummary) -> _Pool:
    blocks = [_Block(*block) for block in p.blocks]
    return _Pool(p.name, p.unit, p.resource, p.total, p.held, p.free, p.unavailable, p.largest_free, blocks)


def _loaded(p: _Pool) -> PoolSummary:
    blocks = tuple((block.free, block.nodes) for block in p.blocks)
    return PoolSummary(p.name, p.unit, p.resource, p.total, p.held, p.free, p.unavailable, blocks)
