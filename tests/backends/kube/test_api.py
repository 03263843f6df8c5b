"""Replies, streams and failures, through the fault proxy in front of the real API server."""

import asyncio
import json
import tracemalloc

import pytest
from aiohttp import web

from poolwatch.backends.kube.errors import ApiError, KubeError
from tests.backends.kube.clients import connect, refusal
from tests.support.daemons import free_ports, web_server
from tests.support.fault_proxy import EXPIRED_EVENT, status_object, watches
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture
async def api(proxy):
    async with connect(proxy.kubeconfig) as api:
        yield api


def watch(api, name, silence=30):
    params = {"watch": True, "resourceVersion": 0, "fieldSelector": f"metadata.name={name}", "limit": None}
    return api.stream(MAPS, params, silence=silence)


def create(api, name, text=""):
    return api.send("POST", MAPS, json.dumps({"metadata": {"name": name}, "data": {"text": text}}).encode())


async def read_into(received, chunks):
    async for chunk in chunks:
        received += chunk
    return received


@pytest.mark.parametrize(
    ("fault", "status", "ending", "retry_after"),
    [
        ("gone", 410, "410 Gone: too old resource version", None),
        ("throttle", 429, "429 Too Many Requests: too many requests", 1),
        ("bad_gateway", 502, 'page "502 Bad Gateway", probably from a proxy or load balancer', None),
        ("unavailable", 503, "503 Service Unavailable: the reply was empty", None),
    ],
)
async def test_an_error_reply_is_one_line_and_is_not_retried(proxy, api, fault, status, ending, retry_after):
    getattr(proxy, fault)(match=watches("configmaps"), times=1)
    with pytest.raises(ApiError) as caught:
        async with watch(api, "none"):
            pass
    assert (caught.value.status, caught.value.retry_after) == (status, retry_after)
    assert str(caught.value).startswith(f"{proxy.url} answered ")
    assert str(caught.value).endswith(ending)
    async with watch(api, "none"):
        assert [request.status for request in proxy.requests] == [status, 200]


async def test_a_message_holds_no_token_and_no_control_characters(proxy):
    token = proxy.token_file.read_text()
    proxy.answer(500, status_object(500, "", f"\x1b]0;title\x07bad\n{token}\x00\u202e " + "x" * 9000))
    message = await refusal(proxy.kubeconfig)
    assert ": bad [hidden] xxx" in message
    assert len(message) <= 500


async def test_a_redirect_is_not_followed(proxy):
    proxy.answer(302, headers={"Location": f"{proxy.url}/version"}, times=1)
    assert "302 Found: a redirect" in await refusal(proxy.kubeconfig)
    assert len(proxy.requests) == 1


async def test_a_server_that_is_down_is_named(configure):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    assert await refusal(configure(cluster={"server": server})) == f"cannot reach {server}: connection refused"


async def test_missing_headers_and_a_cut_list_are_failures(proxy, api):
    proxy.hang("/version")
    with pytest.raises(KubeError, match=r"did not answer in 0\.1 s"):
        await api.get("/version", timeout=0.1)
    proxy.truncate("/namespaces")
    with pytest.raises(KubeError, match="cut short"):
        await api.get("/api/v1/namespaces")
    proxy.heal()
    assert b"gitVersion" in await api.get("/version")


async def test_a_cut_stream_fails_and_a_finished_one_ends(proxy, api):
    async with watch(api, "none") as chunks:
        proxy.cut()
        with pytest.raises(KubeError, match=proxy.url):
            await anext(chunks)
    proxy.gone_as_event()
    async with watch(api, "none") as chunks:
        assert await read_into(bytearray(), chunks) == EXPIRED_EVENT


async def test_half_an_event_is_followed_by_a_failure(proxy, api):
    received = bytearray()
    async with watch(api, "halved") as chunks:
        reading = asyncio.create_task(read_into(received, chunks))
        proxy.cut(halfway=True)
        await create(api, "halved")
        with pytest.raises(KubeError, match="cut short"):
            await reading
    assert received.startswith(b'{"type":"ADDED"')
    assert not received.endswith(b"\n")


async def test_a_silent_stream_fails_and_is_closed(proxy, api):
    await api.get("/version")
    async with watch(api, "unheard", silence=1.5) as chunks:
        proxy.silence()
        await create(api, "unheard")
        with pytest.raises(KubeError, match=r"sent nothing for 1\.5 s"):
            await anext(chunks)
    await eventually(lambda: not proxy.open_watches())


async def test_a_line_of_5_mib_arrives_whole(proxy, api):
    line, received = b"x" * (5 << 20) + b"\n", bytearray()
    async with watch(api, "none") as chunks:
        injecting = asyncio.create_task(asyncio.to_thread(proxy.inject, line))
        while len(received) < len(line):
            received += await anext(chunks)
        await injecting
    assert received == line


async def test_the_callers_own_errors_pass_through_a_stream(api):
    with pytest.raises(ValueError, match="mine"):
        async with watch(api, "none"):
            raise ValueError("mine")


@pytest.mark.parametrize("compress", [False, True])
async def test_a_large_reply_streams_in_flat_memory(plane, configure, tmp_path, compress):
    block, count, encodings = bytes(1 << 18), 256, []

    async def handle(request):
        encodings.append(request.headers["Accept-Encoding"])
        response = web.StreamResponse()
        response.enable_compression()
        await response.prepare(request)
        for _ in range(count):
            await response.write(block)
        return response

    async with (
        web_server(handle, plane.authority.server("127.0.0.1").server_context(tmp_path)) as port,
        connect(configure(cluster={"server": f"https://127.0.0.1:{port}"})) as api,
    ):
        tracemalloc.start()
        try:
            async with api.stream("/list", silence=30, compress=compress) as chunks:
                sizes = [len(chunk) async for chunk in chunks]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert encodings == ["gzip" if compress else "identity"]
    assert sum(sizes) == len(block) * count
    assert max(sizes) <= 1 << 20
    assert peak < sum(sizes) / 4
