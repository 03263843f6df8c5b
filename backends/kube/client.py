"""kubernetes-asyncio's public client, for single calls. Its requests go through an `Api`, and fail as that does."""

import asyncio
import importlib
from collections.abc import Awaitable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import KubeError

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

_Reply = TypeVar("_Reply")


class UnreadableReply(KubeError):
    pass


async def client_for(api: Api, timeout: float = 30.0) -> "ApiClient":
    """For the generated classes, such as CoreV1Api. It needs no closing."""
    # The generated models take most of a second to import, which the event loop should not wait for.
    await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio.client.api_client")
    from poolwatch.backends.kube.transport import routed_client

    async def send(method: str, path: str, query: Sequence[Any], headers: Mapping[str, str], body: object) -> bytes:
        content = b"" if body is None else msgspec.json.encode(body)
        return await api.send(
            method, path, content, headers.get("Content-Type") or "application/json", dict(query), timeout
        )

    client: ApiClient = await routed_client(send)
    return client


async def answer(call: Awaitable[_Reply]) -> _Reply:
    """The generated models raise ValueError for a reply that lacks a field."""
    try:
        return await call
    except (ValueError, TypeError, AttributeError) as error:
        raise UnreadableReply(f"the API server's reply cannot be read ({type(error).__name__})") from None
