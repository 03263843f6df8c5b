"""HTTP and SOCKS5 proxies that lead every name to 127.0.0.1, and so resolve names that nothing else can."""

import asyncio
import base64
import contextlib

from tests.support.daemons import ThreadedServer


class Tunnel(ThreadedServer):
    """`asked` lists the host names that clients sent. `login` is "user:password", if one is required."""

    def __init__(self, scheme, login=None):
        self.scheme, self.login, self.asked = scheme, login, []

    @contextlib.asynccontextmanager
    async def serve(self):
        server = await asyncio.start_server(self._handle, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.url = f"{self.scheme}://{f'{self.login}@' if self.login else ''}{self.address}"
        with contextlib.closing(server):
            yield

    async def _handle(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            greet = self._socks if self.scheme == "socks5" else self._http
            if destination := await greet(reader, writer):
                self.asked.append(destination[0])
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", destination[1])
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def _http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if self.login and b"Basic " + base64.b64encode(self.login.encode()) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        host, port = head.split()[1].decode().rsplit(":", 1)
        return host, int(port)

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\x05\x02" if self.login else b"\x05\x00")
        if self.login:
            await reader.readexactly(1)
            if b":".join([await counted(), await counted()]) != self.login.encode():
                writer.write(b"\x01\x01")
                return None
            writer.write(b"\x01\x00")
        is_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if is_name else ".".join(map(str, await reader.readexactly(4)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return host, port


async def copy(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(64 << 10):
            writer.write(data)
            await writer.drain()
