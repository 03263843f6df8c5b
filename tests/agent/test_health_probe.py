"""Against real gRPC servers."""

import asyncio
import contextlib
import socket

import pytest
from aiohttp import web
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health import aio

from poolwatch.backends.rpc.health_probe import probe
from poolwatch.backends.rpc.library import grpc
from poolwatch.core.errors import PoolwatchError
from tests.support.daemons import free_ports, web_server

PATIENT = 60
NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


@contextlib.asynccontextmanager
async def grpc_server(servicer=None, port=0):
    server = grpc.aio.server()
    if servicer:
        health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    port = server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        await server.stop(None)


@pytest.fixture
def health():
    return aio.HealthServicer()


async def test_serving_and_not_serving(health):
    await health.set("model", NOT_SERVING)
    async with grpc_server(health) as address:
        assert (await probe(address, PATIENT)).state == "serving"
        assert (await probe(address, PATIENT, "model")).state == "not serving"
        unknown = await probe(address, PATIENT, "typo")
        assert (unknown.state, unknown.detail) == ("not serving", "it knows no service called 'typo'")


async def test_up_without_a_health_service():
    async with grpc_server() as address:
        assert (await probe(address, PATIENT)).state == "no health service"


async def test_a_check_that_never_answers_is_too_slow(health):
    async def never(request, context):
        await asyncio.Event().wait()

    health.Check = never
    async with grpc_server(health) as address:
        assert (await probe(address, 0.5)).state == "too slow"


async def test_a_server_too_busy_to_greet_is_too_slow():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert (await probe(f"127.0.0.1:{listener.getsockname()[1]}", 0.5)).state == "too slow"


async def test_the_first_probe_after_many_refusals_succeeds(health):
    (port,) = free_ports(1)
    for _ in range(5):
        assert (await probe(f"127.0.0.1:{port}", PATIENT)).state == "refused"
    async with grpc_server(health, port) as address:
        assert (await probe(address, PATIENT)).state == "serving"


async def test_a_server_that_is_not_grpc():
    async def page(request):
        return web.Response()

    async with web_server(page, None) as port:
        outcome = await probe(f"127.0.0.1:{port}", PATIENT)
    assert (outcome.state, outcome.detail) == (
        "unreachable",
        "the port is open, but does not speak plaintext gRPC",
    )


async def test_a_malformed_address():
    with pytest.raises(PoolwatchError, match="HOST:PORT"):
        await probe("no-port", PATIENT)
