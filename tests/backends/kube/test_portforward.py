"""Port-forwarding through the real API server to a stand-in kubelet."""

import asyncio
import contextlib
import os

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from poolwatch.backends.kube.errors import ApiError
from poolwatch.backends.kube.portforward import PortRefused, forward
from tests.backends.kube.clients import connect
from tests.support.kubelet import StandInKubelet
from tests.support.tunnels import Tunnel


@pytest.fixture(scope="module")
def kubelet(shared_control_plane):
    plane = shared_control_plane
    with StandInKubelet() as kubelet:
        plane.reset()
        plane.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": kubelet.node_status()})
        spec = {"nodeName": "n", "containers": [{"name": "main", "image": "agent"}]}
        plane.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec})
        yield kubelet


async def check_health(port):
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        return await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_a_grpc_call_reaches_the_pod(kubelet, configure, scheme):
    server = grpc.aio.server()
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    kubelet.ports["default", "agent", 50051] = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        with Tunnel(scheme) as tunnel:
            path = configure(cluster={"proxy-url": scheme and tunnel.url})
            async with connect(path) as api, forward(api, "default", "agent", 50051) as port:
                assert (await check_health(port)).status == health_pb2.HealthCheckResponse.SERVING
    finally:
        await server.stop(None)
    assert bool(tunnel.asked) == bool(scheme)


async def test_several_connections_each_carry_their_own_megabytes(kubelet, plane):
    size = 2 << 20

    async def reverse(reader, writer):
        writer.write((await reader.readexactly(size))[::-1])
        writer.close()

    async def round_trip(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            writer.write(data := os.urandom(size))
            return await reader.read() == data[::-1]

    async with await asyncio.start_server(reverse, "127.0.0.1", 0) as server:
        kubelet.ports["default", "agent", 7] = server.sockets[0].getsockname()[1]
        async with connect(plane.kubeconfig) as api, forward(api, "default", "agent", 7) as port:
            assert await asyncio.gather(*(round_trip(port) for _ in range(3))) == [True] * 3
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)


@pytest.mark.parametrize("caught_inside", [(), (grpc.RpcError,)])
async def test_a_closed_port_in_the_pod_is_told_apart(kubelet, plane, caught_inside):
    async with connect(plane.kubeconfig) as api:
        with pytest.raises(PortRefused, match="nothing listens on port 9 of pod default/agent"):
            async with forward(api, "default", "agent", 9) as port:
                with contextlib.suppress(*caught_inside):
                    await check_health(port)


async def test_the_api_servers_refusals_are_raised_on_entry(kubelet, plane):
    for path, pod, message in [
        (plane.kubeconfig, "absent", '404 Not Found: pods "absent" not found'),
        (plane.kubeconfig_for("nobody", []), "agent", '403 Forbidden: .*resource "pods/portforward"'),
    ]:
        async with connect(path) as api:
            with pytest.raises(ApiError, match=message):
                await forward(api, "default", pod, 9).__aenter__()


async def test_logs_come_through_the_same_kubelet(kubelet, plane):
    kubelet.logs["default", "agent", "main"] = "one\ntwo\n"
    async with connect(plane.kubeconfig) as api:
        assert await api.get("/api/v1/namespaces/default/pods/agent/log", {"tailLines": 1}) == b"two\n"
    assert plane.kubectl("logs", "agent") == "one\ntwo\n"
