import json
import time

import pytest

from poolwatch.backends.rest.containarium import BackendGpu, Containarium, read_token
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.health.findings import review
from tests.support.containarium import StandInContainarium
from tests.support.daemons import free_ports


@pytest.fixture
def server():
    with StandInContainarium() as server:
        server.add("local")
        server.add("l4", gpus=2)
        server.add("down", healthy=False)
        yield server


@pytest.fixture
async def daemon(server):
    async with Containarium(server.url + "/", server.token) as daemon:
        yield daemon


async def test_backends_are_listed(daemon):
    local, l4, down = await daemon.backends()
    assert (local.id, local.healthy, local.hostname, local.gpus) == ("local", True, "local.test", ())
    assert l4.gpus == (BackendGpu(vendor="nvidia.com", model="NVIDIA L4", memory_bytes=24 << 30),) * 2
    assert not down.healthy


async def test_a_backend_is_profiled_and_read(daemon):
    assert await daemon.get_profile("l4") is None
    profile = await daemon.profile("l4")
    assert profile == await daemon.get_profile("l4")
    assert (profile.memory_bytes, profile.disk_bytes) == (128 << 30, None)
    assert profile.benchmark.cpu_ops_per_sec == 912_000_000
    assert [(gpu.model, gpu.driver, gpu.uuid) for gpu in profile.gpus] == [("NVIDIA L4", "570.86.15", None)] * 2
    assert profile.profiled_at == pytest.approx(time.time(), abs=600)
    # The daemon itself calls this profile inconsistent, only because its pool is named prod.
    assert review({"l4": profile}, at=profile.profiled_at, max_age=1, claimed={"l4": ("NVIDIA L4", 2)}) == ()


async def test_skipping_the_gpu_check_never_erases_gpu_facts(daemon):
    own = await daemon.profile("", skip_gpu=True)
    assert (own.backend, own.gpus, own.gpus_probed_at) == ("local", (), None)
    full = await daemon.profile("l4")
    with pytest.raises(PoolwatchError, match="would erase the GPU facts of l4"):
        await daemon.profile("l4", skip_gpu=True)
    assert await daemon.get_profile("l4") == full


@pytest.mark.parametrize(
    ("backend", "cause"),
    [("l4", "already profiling"), ("absent", "absent not found"), ("down", "unreachable .*may still finish")],
)
async def test_a_failed_run_names_its_cause(server, daemon, backend, cause):
    server.busy.add("l4")
    with pytest.raises(PoolwatchError, match=cause):
        await daemon.profile(backend)


@pytest.mark.parametrize(
    ("token", "cause"), [("expired", "rejected the token"), (StandInContainarium.viewer_token, "admin role")]
)
async def test_a_refused_token_says_how_to_get_one(server, token, cause):
    async with Containarium(server.url, token) as daemon:
        with pytest.raises(PoolwatchError, match=f"{cause}.*containarium token generate"):
            await daemon.backends()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, "<html>"), "not Containarium's"),
        ((200, "{}"), "not Containarium's"),
        ((302, ""), "HTTP 302"),
        ((502, "[1]"), "HTTP 502"),
        ((500, json.dumps({"error": f"bad\n{StandInContainarium.token}"})), r"bad \[token\]$"),
    ],
)
async def test_odd_replies_make_one_line_without_the_token(server, daemon, reply, cause):
    server.reply = reply
    with pytest.raises(PoolwatchError, match=cause):
        await daemon.backends()


async def test_a_daemon_that_is_down():
    async with Containarium(f"http://127.0.0.1:{free_ports(1)[0]}", "token") as daemon:
        with pytest.raises(PoolwatchError, match=r"cannot reach .*Connection refused"):
            await daemon.backends()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("host.test:8080", "must look like"),
        ("https://host.test:port", "malformed"),
        ("https://admin:secret@host.test", "no user name"),
        ("http://host.test:8080", "unencrypted"),
    ],
)
def test_bad_urls_are_refused_before_any_request(url, cause):
    with pytest.raises(PoolwatchError, match=cause) as refusal:
        Containarium(url, "secret")
    assert "secret" not in str(refusal.value)


def test_the_token_comes_from_a_file_or_else_the_environment(tmp_path, monkeypatch):
    monkeypatch.delenv("CONTAINARIUM_TOKEN", raising=False)
    with pytest.raises(PoolwatchError, match="CONTAINARIUM_TOKEN"):
        read_token(None)
    monkeypatch.setenv("CONTAINARIUM_TOKEN", "from-environment")
    (tmp_path / "token").write_text("from-file\n")
    assert (read_token(None), read_token(str(tmp_path / "token"))) == ("from-environment", "from-file")
