"""A small blocking Kubernetes client for arranging tests. It shares no code with the product."""

import contextlib
import http.client
import json
import ssl
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.waiting import until

MERGE_PATCH = "application/merge-patch+json"


class RequestFailed(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@contextlib.contextmanager
def ignoring(*statuses):
    try:
        yield
    except RequestFailed as error:
        if error.status not in statuses:
            raise


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    has_status: bool
    verbs: tuple

    def path(self, namespace=None, name=None):
        parts = [_root(self.api_version)]
        if self.namespaced and (namespace or name):
            parts += ["namespaces", namespace or "default"]
        return "/".join([*parts, self.plural, *([name] if name else [])])


def _root(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class ClusterClient:
    def __init__(self, url, ca_file, token):
        self.url, self.ca_file, self.token = url, ca_file, token
        self._connections = {}
        self._resources = {}
        self._namespaces = set()

    def request(self, method, path, body=None, content_type="application/json"):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        connection = self._connection()
        # A kept connection may have been closed by the server since its last use.
        for last_try in (connection.sock is None, True):
            try:
                connection.request(method, path, data, headers)
                reply = connection.getresponse()
                text = reply.read().decode()
                break
            except (OSError, http.client.HTTPException):
                connection.close()
                if last_try:
                    raise
        if reply.status >= 300:
            raise RequestFailed(reply.status, f"{method} {path}: {reply.status} {text}")
        return json.loads(text) if text.startswith("{") else {"text": text}

    def _connection(self):
        thread = threading.get_ident()
        if thread not in self._connections:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.ca_file)
            address = urlsplit(self.url).netloc
            self._connections[thread] = http.client.HTTPSConnection(address, context=context, timeout=120)
        return self._connections[thread]

    def disconnect(self):
        while self._connections:
            self._connections.popitem()[1].close()

    def _discover(self, api_version):
        listed = self.request("GET", _root(api_version))["resources"]
        names = {each["name"] for each in listed}
        for each in listed:
            kind, plural = each["kind"], each["name"]
            if "/" not in plural:
                self._resources[api_version, kind] = Resource(
                    api_version, kind, plural, each["namespaced"], f"{plural}/status" in names, each["verbs"]
                )

    def resources(self):
        """Every kind that the server offers now, in its group's preferred version."""
        self._resources.clear()
        self._discover("v1")
        for group in self.request("GET", "/apis")["groups"]:
            with ignoring(404, 503):
                self._discover(group["preferredVersion"]["groupVersion"])
        return [*self._resources.values()]

    def resource(self, kind, api_version=None):
        if api_version:
            if (api_version, kind) not in self._resources:
                self._discover(api_version)
            return self._resources[api_version, kind]
        for known in (self._resources.values, self.resources):
            for each in known():
                if kind in (each.kind, each.plural):
                    return each
        raise LookupError(f"the server has no kind {kind}")

    def create_namespace(self, name):
        if name not in self._namespaces:
            with ignoring(409):
                self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            self._namespaces.add(name)

    def create(self, obj):
        resource = self.resource(obj["kind"], obj["apiVersion"])
        namespace = obj.get("metadata", {}).get("namespace", "default")
        if resource.namespaced:
            self.create_namespace(namespace)
        made = self.request("POST", resource.path(namespace), obj)
        status = obj.get("status")
        if status and resource.has_status and not status.items() <= made.get("status", {}).items():
            path = resource.path(namespace, made["metadata"]["name"]) + "/status"
            made = self.request("PATCH", path, {"status": status}, MERGE_PATCH)
        return made

    def get(self, kind, name, namespace=None):
        return self.request("GET", self.resource(kind).path(namespace, name))

    def list(self, kind, namespace=None):
        """The items, each with its apiVersion and kind."""
        resource = self.resource(kind)
        items = self.request("GET", resource.path(namespace))["items"]
        return [{"apiVersion": resource.api_version, "kind": resource.kind, **item} for item in items]

    def patch(self, kind, name, patch, namespace=None, subresource=None):
        path = self.resource(kind).path(namespace, name) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, patch, MERGE_PATCH)

    def delete(self, kind, name, namespace=None):
        return self._delete(self.resource(kind).path(namespace, name))

    def _delete(self, path):
        return self.request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})

    def install_crd(self, group, version, kind, plural, namespaced=True):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        # Groups under k8s.io are refused without this annotation.
        approval = {"api-approved.kubernetes.io": "unapproved, for tests"}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}", "annotations": approval},
            "spec": {
                "group": group,
                "scope": "Namespaced" if namespaced else "Cluster",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
        with ignoring(409):
            self.create(definition)
        until(lambda: self._serves(f"{group}/{version}", kind))

    def remove_crd(self, group, plural):
        name = f"{plural}.{group}"
        with ignoring(404):
            self.delete("CustomResourceDefinition", name)
        until(lambda: all(f"{each.plural}.{each.api_version.split('/')[0]}" != name for each in self.resources()))

    def _serves(self, api_version, kind):
        with ignoring(404, 429, 503), contextlib.suppress(KeyError):
            self.request("GET", self.resource(kind, api_version).path())
            groups = self.request("GET", "/apis")["groups"]
            return any(each["groupVersion"] == api_version for group in groups for each in group["versions"])
        return False
