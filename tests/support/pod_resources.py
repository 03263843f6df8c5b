"""A stand-in for the kubelet's PodResources socket. It encodes by hand, from the kubelet's field numbers."""

import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from poolwatch.backends.rpc.library import grpc


def _field(number, *parts):
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length, size = bytearray(), len(body)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + body


def _container(resource, device, numa_node):
    topology = _field(3, _field(1, bytes([1 << 3, numa_node])))
    return _field(3, _field(1, "main"), _field(2, _field(1, resource), _field(2, device), topology))


class StandInPodResources:
    """Set `pods[namespace, name] = {resource: [device IDs]}`. It listens at `socket` while open."""

    def __init__(self):
        self.pods = {}
        self.calls = 0
        self.overloaded = False

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        # A socket's path must be short, and pytest's folders are not.
        self.socket = Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "kubelet.sock")
        methods = {"List": grpc.unary_unary_rpc_method_handler(self._list)}
        handler = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        server = grpc.server(self._stack.enter_context(ThreadPoolExecutor(1)), [handler])
        server.add_insecure_port(f"unix:{self.socket}")
        server.start()
        self._stack.callback(lambda: server.stop(None).wait())
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _list(self, _request, context):
        self.calls += 1
        if self.overloaded:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
        listing = b""
        for (namespace, name), resources in dict(self.pods).items():
            # As the kubelet does, it repeats a device for each NUMA node.
            containers = [
                _container(resource, device, numa_node)
                for resource, devices in resources.items()
                for device in devices
                for numa_node in (0, 1)
            ]
            listing += _field(1, _field(1, name), _field(2, namespace), *containers)
        return listing
