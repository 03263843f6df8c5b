"""Finds the recorder that deploy/recorder.yaml installs."""

import socket
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from msgspec import Struct

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError, KubeError

NAMESPACE = "poolwatch"
ROLE = "poolwatch-history-reader"
_SELECTOR = "app.kubernetes.io/name=poolwatch-recorder"
_PORT = "history"


class _Port(Struct, rename="camel"):
    container_port: int
    name: str = ""


class _Container(Struct):
    ports: list[_Port] = []


class _Spec(Struct):
    containers: list[_Container] = []


class _Metadata(Struct, rename="camel"):
    name: str
    deletion_timestamp: str | None = None


class _Status(Struct):
    phase: str = "Pending"


class _Pod(Struct):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _Pods(Struct):
    items: list[_Pod] | None = None


class RecorderPod(NamedTuple):
    name: str
    port: int
    running: bool


async def find_recorder(api: Api) -> RecorderPod | None:
    """None too for those who may not look, and within the recorder's own pod, which has the file."""
    try:
        reply = await api.get(f"/api/v1/namespaces/{NAMESPACE}/pods", {"labelSelector": _SELECTOR})
        pods = msgspec.json.decode(reply, type=_Pods).items or ()
    except msgspec.DecodeError:
        raise KubeError(f"{api.target.server} did not answer with a list of pods") from None
    except ApiError as error:
        if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            return None
        raise
    found = [
        RecorderPod(pod.metadata.name, port.container_port, _runs(pod))
        for pod in pods
        for container in pod.spec.containers
        for port in container.ports
        if port.name == _PORT
    ]
    if any(pod.name == socket.gethostname() for pod in found):
        return None
    return max(found, key=lambda pod: pod.running, default=None)


def _runs(pod: _Pod) -> bool:
    return pod.status.phase == "Running" and not pod.metadata.deletion_timestamp
