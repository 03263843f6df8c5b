"""TLS and proxies, with kubectl as the reference."""

import contextlib

import pytest
from aiohttp import web

from tests.backends.kube.clients import connect, kubectl, refusal, refusal_of_both, user_of_both
from tests.support.certificates import Authority
from tests.support.control_plane import encoded, write_kubeconfig
from tests.support.daemons import free_ports, web_server
from tests.support.tunnels import Tunnel

NAME = "api.example.test"
both_schemes = pytest.mark.parametrize("scheme", ["http", "socks5"])


@pytest.fixture
def named_server(tmp_path):
    """A server on a loopback address whose certificate has only a name, and no key identifiers."""

    @contextlib.asynccontextmanager
    async def serve(changes, expired=False):
        authority, names = Authority(), []
        context = authority.server(NAME, expired=expired).server_context(tmp_path)
        context.sni_callback = lambda _socket, name, _context: names.append(name)

        async def handle(request):
            return web.Response(text=f"{names[-1]} {request.path} {request.headers['Authorization']}")

        async with web_server(handle, context) as port:
            cluster = {
                "server": f"https://127.0.0.1:{port}/clusters/a/",
                "certificate-authority-data": encoded(authority.certificate),
                "tls-server-name": NAME,
            }
            yield write_kubeconfig(tmp_path / "config", cluster | changes, {"username": "me", "password": "pw"})

    return serve


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_tls_server_name_is_sent_and_verified(named_server, scheme):
    with Tunnel(scheme) as tunnel:
        async with named_server({"proxy-url": tunnel.url} if scheme else {}) as path, connect(path) as api:
            assert await api.get("/api") == f"{NAME} /clusters/a/api Basic bWU6cHc=".encode()
            reference = await kubectl(path, "get", "--raw", "/api")
            assert reference.stdout.encode() == await api.get("/api")
    assert bool(tunnel.asked) == bool(scheme)


@pytest.mark.parametrize(
    ("changes", "expired", "cause"),
    [
        ({"tls-server-name": "wrong.example.test"}, False, "not valid for 'wrong.example.test'"),
        ({"tls-server-name": None}, False, "not valid for '127.0.0.1'"),
        ({"certificate-authority-data": encoded(Authority("other").certificate)}, False, "issuer"),
        ({"certificate-authority-data": None}, False, "issuer"),
        ({}, True, "expired"),
    ],
)
async def test_an_untrustworthy_server_is_refused(named_server, changes, expired, cause):
    async with named_server(changes, expired) as path:
        message = await refusal_of_both(path)
    assert message.startswith("cannot trust the certificate of https://127.0.0.1:")
    assert cause in message


async def test_verification_is_off_only_where_the_kubeconfig_says_so(configure):
    path = configure(cluster={"certificate-authority-data": None, "insecure-skip-tls-verify": True})
    assert await user_of_both(path) == "admin"


@both_schemes
@pytest.mark.parametrize("source", ["kubeconfig", "environment"])
async def test_the_proxy_resolves_the_name(plane, configure, monkeypatch, scheme, source):
    cluster = {"server": plane.url.replace("127.0.0.1", "api.cluster.test")}
    with Tunnel(scheme, login="me:proxy-secret") as tunnel:
        if source == "kubeconfig":
            cluster["proxy-url"] = tunnel.url
            monkeypatch.setenv("NO_PROXY", "*")
        else:
            monkeypatch.setenv("HTTPS_PROXY", tunnel.url)
        assert await user_of_both(configure(cluster=cluster)) == "admin"
    assert tunnel.asked == ["api.cluster.test"] * 2


async def test_the_environment_does_not_proxy_loopback(configure, monkeypatch):
    with Tunnel("http") as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", tunnel.url)
        assert await user_of_both(configure()) == "admin"
    assert tunnel.asked == []


@both_schemes
async def test_a_dead_proxy_never_leads_to_a_direct_connection(proxy, configure, scheme):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    path = configure(cluster={"server": proxy.url, "proxy-url": f"{scheme}://me:proxy-secret@{address}"})
    assert await refusal_of_both(path) == (
        f"cannot reach {proxy.url} through proxy {scheme}://{address}: the proxy is unreachable (connection refused)"
    )
    assert proxy.requests == []


@both_schemes
async def test_a_wrong_proxy_password_is_reported_but_not_shown(configure, scheme):
    with Tunnel(scheme, login="me:right") as tunnel:
        message = await refusal(configure(cluster={"proxy-url": f"{scheme}://me:mistaken@{tunnel.address}"}))
    assert "the proxy answered" in message
    assert "authentication" in message.lower()
    assert "mistaken" not in message


@both_schemes
async def test_the_server_is_verified_through_a_proxy_too(configure, scheme):
    with Tunnel(scheme) as tunnel:
        path = configure(cluster={"proxy-url": tunnel.url, "tls-server-name": "wrong.test"})
        assert "cannot trust the certificate" in await refusal(path)
