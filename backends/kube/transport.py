"""Connections to the API server, through kubernetes-asyncio. It is slow to import, and so comes late.

Only this reaches into the library's private parts, and tests/test_library_internals.py fails when they change.
"""

import asyncio
import asyncio.sslproto
import copy
import json
import os
import socket
import ssl
from collections.abc import Awaitable, Callable
from types import SimpleNamespace
from typing import Any

import aiohttp
import aiohttp_socks
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.exceptions import ApiException
from kubernetes_asyncio.client.rest import RESTClientObject
from multidict import CIMultiDict
from zlib_ng import zlib_ng

from poolwatch.backends.kube.proxies import without_password
from poolwatch.backends.kube.target import Target

# It inflates twice as fast as zlib, which took a tenth of a large first load.
aiohttp.set_zlib_backend(zlib_ng)
# Twice the largest TLS record. asyncio gives 256 KiB to each of a cluster's dozens of connections, and has no setting.
asyncio.sslproto.SSLProtocol.max_size = 32 << 10
# aiohttp stops reading from the socket at twice this, which keeps a slow reader's memory flat.
_READ_BUFFER = 1 << 19
# Longer than the pause between the checks on a quiet cluster, which then need no new handshakes.
_KEEP_ALIVE = 25
_MOST_ERROR_BODY = 64 << 10
# Making an ApiClient loads the system's CAs, for connections that a routed one never opens. So one is kept and copied.
_unrouted: list[Any] = []

# aiohttp raises ValueError for a bad URL or header; the SOCKS library EOFError for a proxy that hangs up.
FAILURES = (
    OSError,
    EOFError,
    ValueError,
    ApiException,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)


class Refusal(Exception):
    """An answer that is not a success."""

    def __init__(self, response: aiohttp.ClientResponse, body: bytes) -> None:
        self.status, self.reason, self.body = response.status, response.reason or "", body
        self.retry_after = response.headers.get("Retry-After")


async def _raise_refusals(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Runs before aiohttp can follow a redirect, or drop the body of a refused WebSocket."""
    response = await handler(request)
    if response.status < 300:
        return response
    body = b""
    async with response:
        try:
            while len(body) < _MOST_ERROR_BODY and (chunk := await response.content.read(_MOST_ERROR_BODY)):
                body += chunk
        except FAILURES:
            # The status says more than the broken body would.
            pass
    raise Refusal(response, body)


class Transport(RESTClientObject):
    """The library's REST client on our own session: its own has no SOCKS and takes keys only from files."""

    # The library's stubs do not allow the None that it uses itself.
    proxy: Any = None
    proxy_headers: Any = None
    server_hostname: Any = None

    def __init__(self, target: Target, context: ssl.SSLContext) -> None:
        configuration = Configuration(host=target.server)
        options: dict[str, Any] = {"ssl": context, "limit": configuration.connection_pool_maxsize}
        options["keepalive_timeout"] = _KEEP_ALIVE
        connector: aiohttp.TCPConnector
        if target.proxy and target.proxy.startswith("socks5:"):
            connector = aiohttp_socks.ProxyConnector.from_url(target.proxy, rdns=True, **options)
        else:
            connector = aiohttp.TCPConnector(**options)
            self.proxy = target.proxy
        self.pool_manager = aiohttp.ClientSession(
            connector=connector,
            read_bufsize=_READ_BUFFER,
            middlewares=(_raise_refusals,),
            timeout=aiohttp.ClientTimeout(),
        )

    async def open(
        self, method: str, url: str, headers: list[tuple[str, str]], body: bytes | None
    ) -> aiohttp.ClientResponse:
        fields = CIMultiDict(headers)
        # The library encodes JSON bodies itself.
        content = json.loads(body) if body and "json" in fields["Content-Type"] else body or None
        options: dict[str, Any] = {"headers": fields, "body": content, "_preload_content": False}
        response: object = await self.request(method, url, **options)
        assert isinstance(response, aiohttp.ClientResponse)
        return response

    async def open_socket(
        self, url: str, headers: list[tuple[str, str]], protocol: str
    ) -> aiohttp.ClientWebSocketResponse:
        return await self.pool_manager.ws_connect(
            url,
            headers=CIMultiDict(headers),
            protocols=[protocol],
            proxy=self.proxy,
            timeout=aiohttp.ClientWSTimeout(ws_close=1.0),
        )


async def routed_client(send: Callable[..., Awaitable[bytes]]) -> Any:
    """An ApiClient whose requests are handed to `send`: the method, path, query, headers and body."""
    from kubernetes_asyncio.client.api_client import ApiClient

    async def request(method: str, url: str, query_params: Any, headers: Any, body: Any, **_: object) -> object:
        data = await send(method, url, query_params or (), headers, body)
        return SimpleNamespace(status=200, data=data, getheader=lambda _name: None, getheaders=dict)

    if not _unrouted:
        configuration = Configuration()
        configuration.host = ""
        _unrouted.append(ApiClient(configuration))
        await _unrouted[-1].close()
    client = copy.copy(_unrouted[0])
    client.request = request
    return client


def describe_failure(error: BaseException, target: Target) -> str:
    via = f" through proxy {without_password(target.proxy)}" if target.proxy else ""
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp_socks.ProxyConnectionError):
        return f"cannot reach {target.server}{via}: the proxy is unreachable ({_cause(error)})"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"cannot reach {target.server}{via}: the proxy answered {error.status} {error.message}"
    if isinstance(error, aiohttp_socks.ProxyError):
        return f"cannot reach {target.server}{via}: the proxy answered: {error}"
    if isinstance(root := _innermost(error), ssl.SSLCertVerificationError):
        return f"cannot trust the certificate of {target.server}{via}: {root.verify_message}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot reach {target.server}{via}: {_cause(error)}"
    if isinstance(error, aiohttp.WSServerHandshakeError):
        return f"{target.server}{via} did not open a WebSocket: {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{target.server}{via} did not answer in HTTP"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.http.HttpProcessingError):
        return f"the reply from {target.server}{via} was cut short or garbled"
    if isinstance(error, aiohttp.ServerDisconnectedError | asyncio.IncompleteReadError):
        return f"{target.server}{via} closed the connection without an answer"
    return f"the request to {target.server}{via} failed: {_cause(error)}"


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error.__cause__, OSError):
        error = error.__cause__
    return error


def _cause(error: BaseException) -> str:
    """The reason alone, without the wrappers' repetitions of the address."""
    error = _innermost(error)
    if isinstance(error, ssl.SSLError):
        return "TLS error, " + str(getattr(error, "reason", None) or "no reason given").lower().replace("_", " ")
    if isinstance(error, socket.gaierror):
        return f"the name does not resolve ({error.strerror})"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or type(error).__name__
