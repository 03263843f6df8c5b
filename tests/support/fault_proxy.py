"""A proxy in front of the real API server that fails on demand.

Every switch takes `match`: a part of the path, or a function of a `Request`. It may be used from any
thread, and has taken effect when it returns. Requests go upstream as the administrator.
"""

import asyncio
import contextlib
import json
import math
import secrets
import ssl
import time
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.support.control_plane import write_kubeconfig
from tests.support.daemons import ThreadedServer, web_server

JSON = {"Content-Type": "application/json"}
BAD_GATEWAY_PAGE = b"<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body></body>\r\n</html>\r\n"
PASSED_ON = ("accept", "content-type", "content-encoding", "retry-after", "impersonate-")


@dataclass
class Request:
    time: float
    method: str
    path: str
    query: dict
    token: str = field(repr=False)
    # None until it is answered.
    status: int | None = None

    @property
    def is_watch(self):
        return self.query.get("watch") in ("true", "1")


def watches(part=""):
    return lambda request: request.is_watch and part in request.path


def lists(part=""):
    """A request for one name is not a list: it is how a watch checks the server's version."""
    return lambda r: r.method == "GET" and not r.is_watch and part in r.path and "fieldSelector" not in r.query


def status_object(code, reason, message):
    failure = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, **failure}


EXPIRED = status_object(410, "Expired", "too old resource version")
EXPIRED_EVENT = json.dumps({"type": "ERROR", "object": EXPIRED}).encode() + b"\n"


def _matches(match, request):
    return match(request) if callable(match) else (match or "") in request.path


def _passed_on(headers):
    return [(name, value) for name, value in headers.items() if name.lower().startswith(PASSED_ON)]


@dataclass
class _Rule:
    match: object
    times: float
    reply: object


class _Stream:
    """An open watch. It is written whole lines at a time, so that injected bytes fall between events."""

    def __init__(self, request, transport, response):
        self.request, self.transport, self.response = request, transport, response
        self.halve_next = False
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.turn = asyncio.Lock()

    async def relay(self, content):
        pending = b""
        async for chunk in content.iter_any():
            lines, newline, pending = (pending + chunk).rpartition(b"\n")
            await self.flowing.wait()
            async with self.turn:
                if lines and self.halve_next:
                    await self.response.write(lines[: (lines + newline).index(b"\n") // 2])
                    self.transport.close()
                    return
                await self.response.write(lines + newline)
        await self.flowing.wait()


class FaultProxy(ThreadedServer):
    """`kubeconfig` points here and reads its token from `token_file`. `requests` is the log."""

    def __init__(self, plane):
        self.plane = plane
        self.requests = []
        self._folder = plane.folder / f"proxy-{secrets.token_hex(4)}"
        self._folder.mkdir()
        self.token_file = self._folder / "token"
        self.token_file.write_text(secrets.token_hex(16))
        self._rules, self._streams, self._required = [], [], None

    @contextlib.asynccontextmanager
    async def serve(self):
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.load_verify_locations(self.plane.ca_file)
        identity = self.plane.authority.server("127.0.0.1").server_context(self._folder)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )
        async with session as self._upstream, web_server(self._handle, identity) as port:
            self.url = f"https://127.0.0.1:{port}"
            self.cluster = {**self.plane.cluster, "server": self.url}
            user = {"tokenFile": str(self.token_file)}
            self.kubeconfig = write_kubeconfig(self._folder / "kubeconfig", self.cluster, user)
            yield

    def seen(self, match=None):
        return [request for request in self.requests if _matches(match, request)]

    def open_watches(self, match=None):
        return [stream.request for stream in self._open(match)]

    # Faults for watches that are open now.

    def cut(self, match=None, halfway=False):
        """Drop the connections now, or with `halfway`, each in the middle of its next event."""

        async def apply():
            for stream in self._open(match):
                if halfway:
                    stream.halve_next = True
                else:
                    self._streams.remove(stream)
                    stream.transport.abort()

        self.call(apply())

    def silence(self, match=None):
        """Hold back everything, the end of the stream too, until `heal`. New watches are not affected."""

        async def apply():
            for stream in self._open(match):
                stream.flowing.clear()

        self.call(apply())

    def inject(self, data, match=None, chunk=4096):
        """Write `data` in pieces. It waits for the reader, so send megabytes through `asyncio.to_thread`."""

        async def apply():
            streams = self._open(match)
            assert streams, "no open watch matches"
            for stream in streams:
                async with stream.turn:
                    for start in range(0, len(data), chunk):
                        await stream.response.write(data[start : start + chunk])
                        await asyncio.sleep(0)

        self.call(apply())

    # Faults for requests to come: the next `times` that match, or all until `heal`.

    def answer(self, status, body=b"", headers=None, match=None, times=math.inf):
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), JSON | (headers or {})

        async def reply(_request, _entry):
            return web.Response(status=status, body=body, headers=headers)

        self._rules.append(_Rule(match, times, reply))

    def gone(self, match=None, times=math.inf):
        self.answer(410, EXPIRED, match=match or watches(), times=times)

    def gone_as_event(self, match=None, times=math.inf):
        self.answer(200, EXPIRED_EVENT, JSON, match or watches(), times)

    def throttle(self, seconds=1, match=None, times=math.inf):
        body = status_object(429, "TooManyRequests", "too many requests")
        self.answer(429, body, {"Retry-After": str(seconds)}, match, times)

    def bad_gateway(self, match=None, times=math.inf):
        self.answer(502, BAD_GATEWAY_PAGE, {"Content-Type": "text/html"}, match, times)

    def unavailable(self, match=None, times=math.inf):
        self.answer(503, match=match, times=times)

    def hang(self, match=None, times=math.inf):
        """Never send headers."""
        self._rules.append(_Rule(match, times, lambda _request, _entry: asyncio.Event().wait()))

    def truncate(self, match=None, times=math.inf):
        """Drop the connection halfway through the real reply to a list."""

        async def reply(request, entry):
            return await self._pass_on(request, entry, truncate=True)

        self._rules.append(_Rule(match or lists(), times, reply))

    def require_token(self, token):
        """Answer 401 to any other token. A function may judge each token instead."""
        self._required = token if callable(token) else token.__eq__

    def rotate_token(self):
        """Expire the token in `token_file` and put a new one there, as a kubelet does."""
        token = secrets.token_hex(16)
        fresh = self.token_file.with_suffix(".new")
        fresh.write_text(token + "\n")
        fresh.replace(self.token_file)
        self.require_token(token)

    def heal(self):
        async def apply():
            self._rules, self._required = [], None
            for stream in self._streams:
                stream.halve_next = False
                stream.flowing.set()

        self.call(apply())

    def _open(self, match):
        return [stream for stream in [*self._streams] if _matches(match, stream.request)]

    async def _handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        entry = Request(time.monotonic(), request.method, request.path, dict(request.query), token)
        self.requests.append(entry)
        if self._required and not self._required(token):
            response = web.json_response(status_object(401, "Unauthorized", "Unauthorized"), status=401)
        elif rule := next((each for each in self._rules if each.times and _matches(each.match, entry)), None):
            rule.times -= 1
            response = await rule.reply(request, entry)
        else:
            response = await self._pass_on(request, entry)
        entry.status = response.status
        return response

    async def _pass_on(self, request, entry, truncate=False):
        headers = [*_passed_on(request.headers), ("Authorization", f"Bearer {self.plane.token}")]
        url, body = self.plane.url + request.raw_path, await request.read() or None
        transport, response = request.transport, web.StreamResponse(status=502)
        try:
            async with self._upstream.request(request.method, url, headers=headers, data=body) as upstream:
                entry.status = upstream.status
                response = web.StreamResponse(status=upstream.status, headers=_passed_on(upstream.headers))
                if entry.is_watch and upstream.ok:
                    await self._relay_watch(request, _Stream(entry, transport, response), upstream)
                elif truncate:
                    await response.prepare(request)
                    whole = await upstream.read()
                    await response.write(whole[: len(whole) // 2])
                    transport.close()
                else:
                    await response.prepare(request)
                    async for chunk in upstream.content.iter_any():
                        await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            # A server that is down looks the same through the proxy as without it.
            transport.abort()
        return response

    async def _relay_watch(self, request, stream, upstream):
        self._streams.append(stream)
        try:
            await stream.response.prepare(request)
            await stream.relay(upstream.content)
        finally:
            if stream in self._streams:
                self._streams.remove(stream)
