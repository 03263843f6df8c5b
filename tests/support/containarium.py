"""A stand-in for Containarium's REST gateway, with the habits of release 0.67."""

import contextlib
from datetime import UTC, datetime

from aiohttp import web

from tests.support.daemons import ThreadedServer, web_server

_MEMORY = str(24 << 30)
# Every server has one, and the gateway lists it.
_DISPLAY_CHIP = {"vendor": "GPU_VENDOR_UNSPECIFIED", "modelName": "ASPEED Graphics Family", "vramBytes": "0"}


def _error(status, text):
    return web.json_response({"error": text, "code": status}, status=status)


class StandInContainarium(ThreadedServer):
    """A context manager with `url` and `token`. The first backend that is added is the daemon's own.

    IDs in `busy` answer 409. `reply = (status, text)` overrides every answer.
    """

    token = "stand-in-admin-token"
    viewer_token = "stand-in-viewer-token"

    def __init__(self, pool="prod"):
        self.pool = pool
        self.backends = {}
        self.profiles = {}
        self.busy = set()
        self.reply = None

    def add(self, backend_id, gpus=0, model="NVIDIA L4", healthy=True):
        self.backends[backend_id] = {
            "id": backend_id,
            "type": "tunnel" if self.backends else "local",
            "healthy": healthy,
            "hostname": f"{backend_id}.test",
            "uptimeSeconds": "3600",
            "containerCount": 0,
            "gpus": [
                _DISPLAY_CHIP,
                *[{"vendor": "GPU_VENDOR_NVIDIA", "modelName": model, "vramBytes": _MEMORY}] * gpus,
            ],
            "headroom": None,
            "capabilityProfile": None,
        }

    @contextlib.asynccontextmanager
    async def serve(self):
        async with web_server(self._handle, None) as port:
            self.url = f"http://127.0.0.1:{port}"
            yield

    async def _handle(self, request):
        if self.reply:
            return web.Response(status=self.reply[0], text=self.reply[1], headers={"Location": "/login"})
        offered = request.headers.get("Authorization")
        if offered == f"Bearer {self.viewer_token}":
            return _error(403, "admin role required")
        if offered != f"Bearer {self.token}":
            return _error(401, "invalid token")
        match request.method, request.path:
            case "GET", "/v1/backends":
                return web.json_response({"backends": list(self.backends.values())})
            case "GET", "/v1/capabilities/profile":
                return self._profile(request.query.get("backend_id"), run=False)
            case "POST", "/v1/capabilities/profile":
                body = await request.json()
                if unknown := set(body) - {"backendId", "skipGpu"}:
                    return _error(400, f"unknown field {unknown.pop()}")
                return self._profile(body.get("backendId"), run=True, skip_gpu=body.get("skipGpu"))
        return _error(404, "Not Found")

    def _profile(self, backend_id, run, skip_gpu=False):
        backend_id = backend_id or next(iter(self.backends))
        if backend_id not in self.backends:
            return _error(404, f"backend {backend_id} not found")
        if not self.backends[backend_id]["healthy"]:
            return _error(503, f"backend {backend_id} is unreachable")
        if run and backend_id in self.busy:
            return _error(409, "profile already running")
        if run:
            self.profiles[backend_id] = self._measure([] if skip_gpu else self.backends[backend_id]["gpus"][1:])
        return web.json_response({"profile": self.profiles.get(backend_id), "backendId": backend_id})

    def _measure(self, gpus):
        return {
            "cpuCores": 32,
            "cpuModel": "AMD EPYC 7R13",
            "totalMemoryBytes": str(128 << 30),
            "totalDiskBytes": "0",
            "gpuModel": gpus[0]["modelName"] if gpus else "",
            "gpuDriverVersion": "570.86.15" if gpus else "",
            "gpuAvailable": bool(gpus),
            "region": "",
            "reportedClass": self.pool,
            "measuredClass": "gpu" if gpus else "cpu-large",
            "classConsistent": False,
            "benchmark": {"cpuOpsPerSec": "912000000", "memBytesPerSec": "18000000000", "durationMs": "400"},
            "profiledAt": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
