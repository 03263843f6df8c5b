import json
import os
import subprocess
import sys

import pytest

from poolwatch.backends.kube import kubeconfig
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError
from poolwatch.backends.kube.kubeconfig import KubeconfigError, list_contexts, load_target
from poolwatch.backends.kube.proxies import choose_proxy
from tests.backends.kube.clients import connect, kubectl, kubectl_who, refusal, user_of_both, who
from tests.support.control_plane import encoded, write_kubeconfig

SERVER = {"server": "https://127.0.0.1:1"}
SECRET = "s3cret-value"


async def test_the_first_file_wins_among_missing_and_empty_ones(plane, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    write_kubeconfig(tmp_path / "a", plane.cluster, {"token": plane.token}, "team", context="staging")
    write_kubeconfig(tmp_path / "b", SERVER, {}, context="prod")
    write_kubeconfig(tmp_path / "c", SERVER, {"as": "other"}, "other", context="staging")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["missing", "", "empty", "a", "b", "c"]))

    target = load_target()

    assert (target.context, target.server, target.namespace) == ("staging", plane.url, "team")
    assert (await kubectl(None, "config", "current-context")).stdout.strip() == "staging"
    assert list_contexts() == (await kubectl(None, "config", "get-contexts", "-o", "name")).stdout.split()
    assert await user_of_both(None) == "admin"
    assert load_target(context="prod").server == SERVER["server"]
    assert (load_target("b").context, load_target("b").kubeconfig) == ("prod", "b")


async def test_paths_are_relative_to_the_file_that_holds_them(plane, tmp_path, monkeypatch):
    cluster = {"server": plane.url, "certificate-authority": "ca.crt"}
    context = {"name": "both", "context": {"cluster": "one", "user": "two"}}
    first = write_kubeconfig(tmp_path / "one/config", cluster, {}, context="one")
    first.write_text(json.dumps(json.loads(first.read_text()) | {"contexts": [context], "current-context": "both"}))
    (first.parent / "ca.crt").write_bytes(plane.authority.certificate)
    user = {"client-certificate": "me.crt", "client-key": "../two/me.key"}
    second = write_kubeconfig(tmp_path / "two/config", SERVER, user, context="two")
    plane.authority.client("reader").write(second.parent, "me")
    monkeypatch.setenv("KUBECONFIG", f"{first}{os.pathsep}{second}")
    assert await user_of_both(None) == "reader"


def test_the_default_file_is_in_the_home_folder(private_home):
    with pytest.raises(KubeconfigError, match=r"no kubeconfig found at .*\.kube/config.*--demo.*--from FILE"):
        load_target()
    assert list_contexts() == []
    write_kubeconfig(private_home / ".kube/config", SERVER, {}, context="home")
    assert load_target().context == "home"
    with pytest.raises(KubeconfigError, match="no context 'hom'; choose from: home"):
        load_target(context="hom")
    with pytest.raises(KubeconfigError, match="does not exist"):
        load_target(str(private_home / "typo"))


async def test_impersonation_from_the_file_and_from_flags(plane, configure):
    user = {"token": plane.token, "as": "reader", "as-groups": ["a", "b"], "as-uid": "7"}
    path = configure(user | {"as-user-extra": {"example.com/scope": ["x", "y"]}})
    assert await user_of_both(path) == "reader"
    async with Api(load_target(str(path), as_user="writer", as_groups=("c",))) as api:
        assert await who(api) == await kubectl_who(path, "--as=writer", "--as-group=c")


async def test_a_user_limited_to_one_namespace_is_told_the_verb_and_resource(plane):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    path = plane.kubeconfig_for("limited", rules, namespace="own")
    async with connect(path) as api:
        assert json.loads(await api.get("/api/v1/namespaces/own/pods"))["kind"] == "PodList"
        with pytest.raises(ApiError, match=r'403 Forbidden: .*cannot list resource "pods"') as caught:
            await api.get("/api/v1/pods")
    assert caught.value.status == 403
    assert str(caught.value).partition("Forbidden: ")[2] in (await kubectl(path, "get", "--raw", "/api/v1/pods")).stderr


async def test_in_a_pod_the_account_is_used_and_its_token_rotates(proxy, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").symlink_to(proxy.plane.ca_file)
    (tmp_path / "token").symlink_to(proxy.token_file)
    (tmp_path / "namespace").write_text("watchers")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", proxy.url.rpartition(":")[2])
    async with connect() as api:
        assert (api.target.context, api.target.namespace) == ("in-cluster", "watchers")
        await api.get("/version")
        proxy.rotate_token()
        await api.get("/version")
    assert [request.status for request in proxy.requests] == [200, 401, 200]
    assert load_target(str(proxy.kubeconfig)).context == "test"


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({}, {}, "server must be"),
        ({"server": "https://host:port"}, {}, "server must be"),
        ({"server": f"https://me:{SECRET}@127.0.0.1:1"}, {}, "must not hold a user"),
        (SERVER | {"proxy-url": f"ftp://me:{SECRET}@127.0.0.1"}, {}, "proxy-url is not"),
        (SERVER | {"insecure-skip-tls-verify": "false"}, {}, "must be true or false"),
        (
            SERVER | {"insecure-skip-tls-verify": True, "certificate-authority": "ca"},
            {},
            "exclude each other",
        ),
        (SERVER | {"certificate-authority": "gone.crt"}, {}, "gone.crt: No such file"),
        (SERVER | {"certificate-authority-data": encoded(b"text")}, {}, "is not PEM"),
        (SERVER, {"token": [SECRET]}, "token must be text"),
        (SERVER, {"token": f"{SECRET}\nmore"}, "not one line"),
        (SERVER, {"tokenFile": "gone"}, "cannot read the token file"),
        (SERVER, {"client-key-data": SECRET}, "client-key-data is not base64"),
        (SERVER, {"client-certificate": "me.crt"}, "needs a client-key"),
        (SERVER, {"client-certificate-data": "AAAA", "client-key-data": "AAAA"}, "not a matching"),
        (SERVER, {"as-groups": ["a"]}, "needs a user"),
        (SERVER, {"auth-provider": {"name": "gcp"}}, "switch to its exec plugin"),
        (SERVER, {"auth-provider": {"name": "oidc"}}, "has no id-token"),
        (SERVER, {"exec": {"command": "login", "apiVersion": "v0"}}, "'v0' is not supported"),
    ],
)
async def test_a_wrong_entry_is_named_without_its_secret(tmp_path, cluster, user, message):
    said = await refusal(write_kubeconfig(tmp_path / "config", cluster, user))
    assert message in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"users:\n- token: {SECRET}: [".encode(), "not valid YAML at line 2"),
        (b"\xff\x00\x01", "not valid YAML"),
        (b"[" * 5000, "not valid YAML"),
        (b"- a list", "not a kubeconfig"),
        (b"contexts: [3]", "each item of contexts"),
        (b"contexts: [{name: 2026-01-01}]", "pass --context with one of: 2026-01-01"),
        (b"{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "cluster 'b', which is not"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_file_is_named_without_quoting_it(tmp_path, text, message):
    (tmp_path / "config").write_bytes(text)
    said = await refusal(tmp_path / "config")
    assert message in said
    assert SECRET not in said


def test_secrets_stay_out_of_repr_and_off_plain_http(tmp_path):
    user = {"token": SECRET, "password": SECRET, "client-key-data": encoded(SECRET.encode())}
    cluster = SERVER | {"proxy-url": f"http://me:{SECRET}@127.0.0.1:2"}
    target = load_target(str(write_kubeconfig(tmp_path / "config", cluster, user)))
    assert target.login.token == SECRET
    assert SECRET not in repr(target) + repr(target.login)
    plain = write_kubeconfig(tmp_path / "config", {"server": "http://127.0.0.1:1"}, user)
    assert load_target(str(plain)).login.token is None


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.test", "", False),
        ("localhost", "", True),
        ("127.0.0.1", "", True),
        ("api.example.test", "*", True),
        ("api.example.test", "other.test, EXAMPLE.test", True),
        ("api.example.test", "*.example.test", True),
        ("example.test", ".example.test", False),
        ("notexample.test", "example.test", False),
        ("example.test", "example.test:443", True),
        ("example.test:6443", "example.test:443", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.8,2.7", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
    ],
)
def test_no_proxy(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert choose_proxy(f"https://{host}", None) == (None if direct else "http://proxy.test:3128")
    assert choose_proxy(f"https://{host}", "socks5h://own.test") == "socks5://own.test:1080"


def test_importing_the_connection_layer_loads_no_http_library():
    code = "import sys; from poolwatch.backends.kube import kubeconfig, portforward; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"aiohttp", "kubernetes_asyncio"} & set(loaded.split())
