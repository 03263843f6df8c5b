"""Reach a pod's port through the API server, as `kubectl port-forward` does."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing, suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import KubeError
from poolwatch.backends.kube.messages import one_line

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

logger = logging.getLogger(__name__)

# Each message starts with its channel, and each channel starts with the port in two bytes.
_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERROR = 0, 1
_PORT_BYTES = 2
_CHUNK = 32 << 10


class PortRefused(KubeError):
    """The pod was reached, but nothing in it listens on the port."""


@asynccontextmanager
async def forward(api: Api, namespace: str, pod: str, port: int) -> AsyncIterator[int]:
    """Yield a port on 127.0.0.1 whose connections lead to the pod.

    A refusal by the API server is raised on entry. What goes wrong in the pod shows only once a client
    connects, and that client sees just a closed connection. So if the latest connection failed, its
    cause is raised on leaving the block, in place of the client's own vaguer error.
    """
    tunnel = _Tunnel(api, namespace, pod, port)
    try:
        async with tunnel.listening() as local_port:
            yield local_port
    except Exception as error:
        if tunnel.failure:
            raise tunnel.failure from error
        raise
    if tunnel.failure:
        raise tunnel.failure


class _Tunnel:
    """The protocol carries one connection per WebSocket."""

    def __init__(self, api: Api, namespace: str, pod: str, port: int) -> None:
        self.failure: KubeError | None = None
        self._api, self._port = api, port
        self._path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}/portforward"
        self._place = f"port {port} of pod {namespace}/{pod}"
        self._unused: ClientWebSocketResponse | None = None
        self._connections: set[asyncio.Task[None]] = set()

    def _open(self) -> AbstractAsyncContextManager[ClientWebSocketResponse]:
        return self._api.websocket(self._path, {"ports": self._port}, _PROTOCOL)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[int]:
        async with self._open() as self._unused:
            server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                server.close()
                for connection in self._connections:
                    connection.cancel()
                await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._carry(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        socket, self._unused = self._unused, None
        async with AsyncExitStack() as stack:
            with closing(writer):
                try:
                    socket = await stack.enter_async_context(socket or self._open())
                    stack.callback(asyncio.create_task(self._to_pod(reader, socket)).cancel)
                    with suppress(OSError):
                        await self._from_pod(socket, writer)
                except KubeError as error:
                    logger.debug("%s", error)
                    self.failure = error

    async def _to_pod(self, reader: asyncio.StreamReader, socket: ClientWebSocketResponse) -> None:
        with suppress(OSError):
            while data := await reader.read(_CHUNK):
                await socket.send_bytes(bytes([_DATA]) + data)
        # The protocol cannot close one direction alone.
        await socket.close()

    async def _from_pod(self, socket: ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
        unread_header = {_DATA: _PORT_BYTES, _ERROR: _PORT_BYTES}
        async for message in socket:
            if isinstance(message.data, Exception):
                raise KubeError(one_line(f"the tunnel to {self._place} broke: {message.data}"))
            if not isinstance(message.data, bytes) or not message.data or message.data[0] not in unread_header:
                continue
            channel, skip = message.data[0], unread_header[message.data[0]]
            payload = message.data[1 + skip :]
            unread_header[channel] = max(0, skip - (len(message.data) - 1))
            if payload and channel == _ERROR:
                raise self._error(payload.decode(errors="replace"))
            if payload:
                self.failure = None
                writer.write(payload)
                await writer.drain()

    def _error(self, text: str) -> KubeError:
        if "connection refused" in text.lower():
            return PortRefused(one_line(f"nothing listens on {self._place}: connection refused"))
        return KubeError(one_line(f"cannot forward to {self._place}: {text}"))
