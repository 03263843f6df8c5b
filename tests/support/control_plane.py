"""A real Kubernetes control plane on loopback. It has no kubelet, so tests write status themselves."""

import base64
import http.client
import itertools
import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from tests.support.certificates import Authority
from tests.support.cluster_client import MERGE_PATCH, ClusterClient, RequestFailed, ignoring
from tests.support.daemons import Daemon, free_ports
from tests.support.paths import ROOT
from tests.support.waiting import until

DEFAULT_BINARIES = ROOT / ".tools/kubernetes/bin"
RBAC = "rbac.authorization.k8s.io"

# Kinds that reset() leaves: the server's own, and the two that take seconds to remove or bring back.
LASTING_KINDS = {
    "APIService",
    "CustomResourceDefinition",
    "FlowSchema",
    "IPAddress",
    "Namespace",
    "PriorityLevelConfiguration",
    "ServiceCIDR",
}
# Controllers put these in every namespace, and put them back when they are deleted.
LASTING_OBJECTS = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


def binary(name):
    path = Path(os.environ.get("KUBEBUILDER_ASSETS") or DEFAULT_BINARIES) / name
    if not path.is_file():
        pytest.skip(f"{name} is not in {path.parent}: install it there, or set KUBEBUILDER_ASSETS")
    return path


def encoded(data):
    return base64.b64encode(data).decode()


def write_kubeconfig(path, cluster, user, namespace=None, context="test"):
    choice = {"cluster": context, "user": context} | ({"namespace": namespace} if namespace else {})
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": context,
        "clusters": [{"name": context, "cluster": cluster}],
        "users": [{"name": context, "user": user}],
        "contexts": [{"name": context, "context": choice}],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(config))
    return path


class ControlPlane(ClusterClient):
    binary = staticmethod(binary)
    server_names = ("127.0.0.1", "localhost", "api.cluster.test")
    unused_admission = ("ServiceAccount", "TaintNodesByCondition")

    def __init__(self, folder, scheduler=True, controllers=True, apiserver_args=()):
        self.folder = Path(folder).resolve()
        self._port, etcd_port, peer_port = free_ports(3)
        super().__init__(f"https://127.0.0.1:{self._port}", self.folder / "ca.crt", secrets.token_hex(16))
        self.etcd_url = f"http://127.0.0.1:{etcd_port}"
        self.kubeconfig = self.folder / "admin.kubeconfig"
        self.authority = Authority()
        self.cluster = {"server": self.url, "certificate-authority-data": encoded(self.authority.certificate)}
        self.daemons = {}
        self._peer_url = f"http://127.0.0.1:{peer_port}"
        self._scheduler, self._controllers, self._apiserver_args = scheduler, controllers, apiserver_args
        self._serial = itertools.count()

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ca_file.write_bytes(self.authority.certificate)
        self.authority.server(*self.server_names).write(self.folder, "apiserver")
        self.authority.client("accounts").write(self.folder, "accounts")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        write_kubeconfig(self.kubeconfig, self.cluster, {"token": self.token})
        try:
            self._start_etcd()
            self.start_apiserver()
            self._built_in = {item["metadata"]["uid"] for _, item in self._removable()}
            self._start_clients()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.disconnect()
        while self.daemons:
            self.daemons.popitem()[1].stop()

    def _start(self, name, *arguments):
        self.daemons[name] = Daemon([binary(name), *arguments], self.folder / f"{name}.log")

    def _start_etcd(self):
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={self._peer_url}",
            f"--initial-advertise-peer-urls={self._peer_url}",
            f"--initial-cluster=default={self._peer_url}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            f"--quota-backend-bytes={8 << 30}",
        )

    def start_apiserver(self):
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.folder / 'apiserver.crt'}",
            f"--tls-private-key-file={self.folder / 'apiserver.key'}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            f"--service-account-issuer={self.url}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--disable-admission-plugins={','.join(self.unused_admission)}",
            "--kubelet-preferred-address-types=InternalIP",
            "--allow-privileged=true",
            *self._apiserver_args,
        )
        until(self._ready, timeout=600)

    def _ready(self):
        for daemon in self.daemons.values():
            daemon.check()
        try:
            self.request("GET", "/readyz")
            return self.request("GET", "/api/v1/namespaces/default")
        except (OSError, http.client.HTTPException, RequestFailed):
            return False

    def stop_apiserver(self):
        self.daemons.pop("kube-apiserver").stop()
        self.disconnect()

    def restart_apiserver(self):
        self.stop_apiserver()
        self.start_apiserver()

    def _start_clients(self):
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        common += ["--kube-api-qps=1000", "--kube-api-burst=2000"]
        if self._scheduler:
            self._start("kube-scheduler", *common)
        if self._controllers:
            # With no kubelet, the lifecycle controller would mark every node unready within a minute.
            self._start("kube-controller-manager", *common, "--controllers=*,-node-lifecycle-controller")

    def kubectl(self, *args, input=None):  # noqa: A002
        command = [
            binary("kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder / 'cache'}",
        ]
        done = subprocess.run([*command, *args], input=input or "", capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(map(str, args))}: {done.stderr}")
        return done.stdout

    def kubeconfig_for(self, user, rules, namespace=None):
        """A user who may do only what `rules` allow, in `namespace` or everywhere. Calls add up."""
        name = f"test-{next(self._serial)}"
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
        self.create({**common, "kind": kind, "rules": rules})
        binding = {"roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": user}]}
        self.create({**common, "kind": f"{kind}Binding", **binding})
        until(lambda: all(self._allows(user, rule, namespace) for rule in rules if "resources" in rule))
        pair = self.authority.client(user)
        login = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}
        return write_kubeconfig(self.folder / f"{name}.kubeconfig", self.cluster, login, namespace)

    def _allows(self, user, rule, namespace):
        resource, _, subresource = rule["resources"][0].partition("/")
        attributes = {
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "resource": resource,
            "subresource": subresource,
            "name": rule.get("resourceNames", [""])[0],
            "namespace": namespace or "",
        }
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        reply = self.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    def token_for_account(self, namespace, name):
        metadata = {"namespace": namespace, "name": name}
        with ignoring(409):
            self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def kubeconfig_for_account(self, namespace, name):
        path = self.folder / f"account-{next(self._serial)}.kubeconfig"
        return write_kubeconfig(path, self.cluster, {"token": self.token_for_account(namespace, name)}, namespace)

    def _removable(self):
        kinds = [each for each in self.resources() if "delete" in each.verbs and each.kind not in LASTING_KINDS]
        # Owners go first, or their controllers would replace what was removed.
        late = ["ReplicaSet", "Job", "Pod", "ResourceClaim", "Node", "Event"]
        for resource in sorted(kinds, key=lambda each: late.index(each.kind) if each.kind in late else -1):
            with ignoring(404):
                for item in self.request("GET", resource.path())["items"]:
                    yield resource, item

    def reset(self):
        """Remove what tests made. Namespaces and custom resource definitions stay, empty."""
        self._namespaces.clear()
        until(lambda: not self._sweep())

    def _sweep(self):
        found = False
        for resource, item in self._removable():
            metadata = item["metadata"]
            name = metadata["name"]
            if metadata["uid"] in self._built_in or (resource.kind, name) in LASTING_OBJECTS:
                continue
            if resource.kind == "Lease" and name.startswith("apiserver-"):
                continue
            found = found or resource.kind != "Event"
            path = resource.path(metadata.get("namespace"), name)
            with ignoring(404, 409):
                self._delete(path)
                if metadata.get("finalizers"):
                    self.request("PATCH", path, {"metadata": {"finalizers": None}}, MERGE_PATCH)
        return found


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def control_plane(shared_control_plane):
    shared_control_plane.reset()
    return shared_control_plane
