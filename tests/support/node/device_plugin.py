"""A device plugin for cards that do not exist. It tells each container its devices, as NVIDIA's does."""

import threading
from concurrent.futures import ThreadPoolExecutor

from poolwatch.backends.rpc.library import grpc
from tests.support.waiting import until

FOLDER = "/var/lib/kubelet/device-plugins"


def _field(number, *parts):
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length, size = bytearray(), len(body)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + body


def _values(message):
    """Of a message with one repeated field."""
    rest = iter(message)
    for _tag in rest:
        size = shift = 0
        for byte in rest:
            size, shift = size | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                break
        yield bytes(next(rest) for _ in range(size))


def _device(name, healthy):
    # The kubelet lists a device once for each NUMA node that it is near.
    topology = _field(3, *(_field(1, bytes([1 << 3, numa_node])) for numa_node in (0, 1)))
    return _field(1, _field(1, name), _field(2, "Healthy" if healthy else "Unhealthy"), topology)


class DevicePlugin:
    """`agrees` is asked at each allocation. The kubelet waits for it, and rejects the pod if it says no."""

    def __init__(self, folder, resource, devices):
        self.agrees = lambda: True
        self._folder, self._resource = folder, resource
        self._socket = folder / f"{resource.replace('/', '-')}.sock"
        self._health = dict.fromkeys(devices, True)
        self._changed = threading.Condition()
        self._server = None

    def start(self):
        self.stop()
        # A kubelet that starts removes every socket here, and then makes its own.
        until((self._folder / "kubelet.sock").exists, 180)
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        self._server.add_insecure_port(f"unix:{self._socket}")
        self._socket.chmod(0o777)
        self._server.start()
        request = _field(1, "v1beta1") + _field(2, self._socket.name) + _field(3, self._resource)
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(f"unix:{self._folder}/kubelet.sock", options) as channel:
            channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=120, wait_for_ready=True)

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.stop(None).wait()

    def set_health(self, device, healthy):
        self._health = self._health | {device: healthy}
        self._stir()

    def _stir(self):
        with self._changed:
            self._changed.notify_all()

    def _list_and_watch(self, _request, context):
        context.add_callback(self._stir)
        while context.is_active():
            sent = self._health
            yield b"".join(_device(*each) for each in sent.items())
            with self._changed:
                self._changed.wait_for(lambda: self._health is not sent or not context.is_active())  # noqa: B023

    def _allocate(self, request, context):
        if not self.agrees():
            context.abort(grpc.StatusCode.INTERNAL, "the card is gone")
        given = (b",".join(sorted(_values(container))) for container in _values(request))
        return b"".join(_field(1, _field(1, _field(1, "GIVEN_DEVICES"), _field(2, names))) for names in given)
