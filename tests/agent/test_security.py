"""Who may call the agent. Every listener here is on loopback."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from poolwatch.backends.rpc.client import AgentClient, AgentError
from poolwatch.backends.rpc.listener import Listener
from poolwatch.core.errors import PoolwatchError
from tests.agent.agent_process import AgentProcess
from tests.support.certificates import Authority

TOKEN = "the-right-token"


@pytest.fixture
def files(tmp_path):
    authority = Authority()
    for name, content in {
        "ca": authority.certificate.decode(),
        "token": f"{TOKEN}\n",
        "wrong": "guess",
    }.items():
        (tmp_path / name).write_text(content)
    cert, key = authority.server("127.0.0.1").write(tmp_path, "server")
    return SimpleNamespace(
        ca=tmp_path / "ca",
        token=tmp_path / "token",
        wrong=tmp_path / "wrong",
        cert=cert,
        key=key,
        client=authority.client("operator").write(tmp_path, "client"),
        stranger=Authority("other").client("operator").write(tmp_path, "stranger"),
    )


async def refusals(address, **credentials):
    """The codes with which each of the three calls fails."""
    codes = set()
    async with AgentClient(address, **credentials) as client:
        for call in (client.profile, client.get_profile, client.telemetry(1).__anext__):
            with pytest.raises(AgentError) as refusal:
                await call()
            assert len(str(refusal.value).splitlines()) == 1
            assert TOKEN not in str(refusal.value)
            codes.add(refusal.value.code)
    return codes


async def test_a_tls_listener_refuses_callers_without_the_token(files, tmp_path):
    with AgentProcess(tmp_path, "--tls-cert", files.cert, "--tls-key", files.key, "--token-file", files.token) as agent:
        assert await refusals(agent.address, ca_file=files.ca) == {"UNAUTHENTICATED"}
        assert await refusals(agent.address, ca_file=files.ca, token_file=files.wrong) == {"UNAUTHENTICATED"}
        assert await refusals(agent.address, token_file=files.token) == {"UNAVAILABLE"}
        async with AgentClient(agent.address, ca_file=files.stranger[0], token_file=files.token) as client:
            with pytest.raises(AgentError, match="its certificate is not trusted"):
                await client.get_profile()
        async with AgentClient(agent.address, ca_file=files.ca, token_file=files.token) as client:
            assert await client.get_profile() is None
        # Neither the token nor gRPC's account of the failed handshakes.
        assert len(agent.log.splitlines()) == 1


async def test_a_tls_listener_refuses_callers_without_a_certificate_from_its_ca(files, tmp_path):
    with AgentProcess(tmp_path, "--tls-cert", files.cert, "--tls-key", files.key, "--client-ca", files.ca) as agent:
        assert await refusals(agent.address, ca_file=files.ca) == {"UNAVAILABLE"}
        cert, key = files.stranger
        assert await refusals(agent.address, ca_file=files.ca, cert_file=cert, key_file=key) == {"UNAVAILABLE"}
        cert, key = files.client
        async with AgentClient(agent.address, ca_file=files.ca, cert_file=cert, key_file=key) as client:
            assert await client.get_profile() is None


@pytest.mark.parametrize("address", ["0.0.0.0:9477", "[::]:9477", "192.0.2.1:9477", "localhost.test:9477"])
def test_other_addresses_need_both_tls_and_credentials(files, address):
    """Making a Listener binds nothing."""
    tls = {"cert_file": files.cert, "key_file": files.key}
    for partial in ({}, tls, {"token_file": files.token}, {"client_ca_file": files.ca}):
        with pytest.raises(PoolwatchError, match="is not a loopback address"):
            Listener(address, **partial)
    assert Listener(address, **tls, token_file=files.token).needs_credentials


def test_a_client_beyond_loopback_always_uses_tls(files):
    """Making an AgentClient connects to nothing."""
    assert AgentClient("192.0.2.1:9477", token_file=files.token)._peer._credentials is not None
    assert AgentClient("[::1]:9477", token_file=files.token)._peer._credentials is None


def test_bad_credential_files_are_named_and_not_quoted(files, tmp_path):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "two-lines").write_text(f"{TOKEN}\n{TOKEN}")
    for options, cause in [
        ({"token_file": tmp_path / "absent"}, "cannot read the token file"),
        ({"token_file": tmp_path / "empty"}, "is empty"),
        ({"token_file": tmp_path / "two-lines"}, "one line"),
        ({"cert_file": files.cert}, "go together"),
        ({"cert_file": files.cert, "key_file": files.client[1]}, "not a PEM certificate and its"),
        ({"client_ca_file": files.ca}, "needs --tls-cert"),
        (
            {"cert_file": files.cert, "key_file": files.key, "client_ca_file": files.token},
            "no PEM certificate",
        ),
    ]:
        with pytest.raises(PoolwatchError, match=cause) as refusal:
            Listener("127.0.0.1:0", **options)
        assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize("module", ["backends.rpc.client", "backends.rpc.health_probe", "agent.embedded"])
def test_grpc_stays_off_the_terminal_and_out_of_the_environment(module, monkeypatch):
    monkeypatch.delenv("GRPC_VERBOSITY", raising=False)
    script = f"""
import contextlib, os, poolwatch.{module}, grpc
with contextlib.suppress(RuntimeError):
    grpc.server(None).add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(b"bad", b"bad")]))
print(os.environ.get("GRPC_VERBOSITY"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("None\n", "")
