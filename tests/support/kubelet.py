"""A stand-in for the two kubelet endpoints that the API server relays: port-forward and logs."""

import asyncio
import contextlib
import tempfile

from aiohttp import web

from tests.support.certificates import Authority
from tests.support.daemons import ThreadedServer, web_server

DATA, ERROR = b"\x00", b"\x01"


class StandInKubelet(ThreadedServer):
    """Fill `ports[namespace, pod, port] = local_port` and `logs[namespace, pod, container] = text`.

    A container of None matches any. A port that is not mapped refuses connections, as in a pod.
    """

    def __init__(self):
        self.ports = {}
        self.logs = {}

    def node_status(self):
        """Merge this into a node's status, and the API server comes here for that node's pods."""
        return {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }

    @contextlib.asynccontextmanager
    async def serve(self):
        with tempfile.TemporaryDirectory() as folder:
            context = Authority().server("127.0.0.1").server_context(folder)
        async with web_server(self._handle, context) as self.port:
            yield

    async def _handle(self, request):
        match request.path.strip("/").split("/"):
            case ["portForward", namespace, pod]:
                return await self._forward(request, namespace, pod)
            case ["containerLogs", namespace, pod, container]:
                text = self.logs.get((namespace, pod, container), self.logs.get((namespace, pod, None), ""))
                lines = text.splitlines(keepends=True)
                skipped = max(0, len(lines) - int(request.query.get("tailLines", len(lines))))
                return web.Response(text="".join(lines[skipped:]))
        return web.Response(status=404)

    async def _forward(self, request, namespace, pod):
        port = int(request.query["port"])
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], max_msg_size=0)
        await socket.prepare(request)
        for channel in (DATA, ERROR):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.ports[namespace, pod, port])
        except (KeyError, ConnectionRefusedError):
            cause = f"dial tcp4 127.0.0.1:{port}: connect: connection refused"
            await socket.send_bytes(ERROR + f"error forwarding port {port} to pod {pod}: {cause}".encode())
            await socket.close()
            return socket

        async def from_pod():
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(32 << 10):
                    await socket.send_bytes(DATA + data)
            await socket.close()

        copying = asyncio.create_task(from_pod())
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            async for message in socket:
                writer.write(message.data[1:])
                await writer.drain()
        await copying
        return socket
