"""Whether a port is open on a pod's own address, as seen by the API server's pod proxy."""

from http import HTTPStatus
from urllib.parse import quote

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError, KubeError

# The proxy speaks HTTP/1.1, which a gRPC server does not, and only its message says how far it got.
_CONNECTED = ("malformed http", "readlooppeekfaillocked", "server closed idle connection", "connection broken")


async def listens_on_address(api: Api, namespace: str, pod: str, port: int, deadline: float) -> bool | None:
    """None if that cannot be told: without `get` on pods/proxy, or where a firewall keeps the API server out."""
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}:{port}/proxy/"
    try:
        # The body is not read, since a server that also speaks HTTP/1.1 may send anything.
        async with api.stream(path, silence=deadline):
            return True
    except ApiError as error:
        said = str(error).lower()
        if error.status != HTTPStatus.SERVICE_UNAVAILABLE or "error trying to reach service" not in said:
            return None
        if f":{port}: connect: connection refused" in said:
            return False
        return True if any(sign in said for sign in _CONNECTED) else None
    except KubeError:
        return None
