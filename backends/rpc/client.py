"""Calls a node agent, directly or through the API server."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

from poolwatch.backends.rpc import agent_pb2
from poolwatch.backends.rpc.addresses import parse_address
from poolwatch.backends.rpc.credentials import File, read_authority, read_key_pair, read_token_file
from poolwatch.backends.rpc.library import grpc
from poolwatch.backends.rpc.messages import SERVICE, decode_profile, decode_readings
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.profiles import Profile
from poolwatch.core.model.telemetry import AGENT, NodeReport, Reading
from poolwatch.core.words import printable

if TYPE_CHECKING:
    from poolwatch.backends.kube.api import Api

_PROFILE_DEADLINE = 300.0
_READ_DEADLINE = 20.0
_INSTALL = "install it with `kubectl apply -f deploy/agent.yaml`"


class AgentError(PoolwatchError):
    """A call failed. `code` is the name of its gRPC status, such as ABORTED."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class AgentClient:
    """Uses TLS if given a CA or a certificate, and always beyond loopback, where no agent runs without it."""

    def __init__(
        self,
        address: str,
        *,
        ca_file: File | None = None,
        token_file: File | None = None,
        cert_file: File | None = None,
        key_file: File | None = None,
    ) -> None:
        self._address = parse_address(address)
        self._credentials = None
        if ca_file or cert_file or key_file or not self._address.loopback:
            key, chain = read_key_pair(cert_file, key_file) if cert_file or key_file else (None, None)
            authority = read_authority(ca_file) if ca_file else None
            self._credentials = grpc.ssl_channel_credentials(authority, key, chain)
        self._metadata = (("authorization", f"Bearer {read_token_file(token_file)}"),) if token_file else ()
        self._name = f"the agent at {self._address}"
        self._advice = "start `poolwatch agent` there, and check that both ends agree on TLS and certificates"

    async def __aenter__(self) -> Self:
        options = [
            # A new client must not inherit the reconnect back-off of an earlier one.
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", int(not self._address.loopback)),
            ("grpc.max_reconnect_backoff_ms", 5_000),
            # Ends a stream whose node has vanished.
            ("grpc.keepalive_time_ms", 30_000),
        ]
        if self._credentials:
            self._channel = grpc.aio.secure_channel(self._address.target, self._credentials, options)
        else:
            self._channel = grpc.aio.insecure_channel(self._address.target, options)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close(None)

    async def profile(self, skip_gpu: bool = False, backend: str = "") -> Profile:
        """Measures the host. Cancelling the call cancels the run."""
        request = agent_pb2.ProfileBackendRequest(backend_id=backend, skip_gpu=skip_gpu)
        reply = await self._call("ProfileBackend", request, agent_pb2.ProfileBackendResponse, _PROFILE_DEADLINE)
        return decode_profile(reply.profile)

    async def get_profile(self, backend: str = "") -> Profile | None:
        request = agent_pb2.GetCapabilityProfileRequest(backend_id=backend)
        reply = await self._call(
            "GetCapabilityProfile", request, agent_pb2.GetCapabilityProfileResponse, _READ_DEADLINE
        )
        return decode_profile(reply.profile) if reply.HasField("profile") else None

    async def telemetry(self, interval: float) -> AsyncGenerator[tuple[Reading, ...], None]:
        """Every GPU's reading, every `interval` seconds. It ends only with an error."""
        call = self._channel.unary_stream(
            f"/{SERVICE}/StreamTelemetry",
            agent_pb2.StreamTelemetryRequest.SerializeToString,
            agent_pb2.StreamTelemetryResponse.FromString,
        )(agent_pb2.StreamTelemetryRequest(interval_seconds=interval), metadata=self._metadata)
        try:
            async for message in call:
                yield decode_readings(message)
        except grpc.aio.AioRpcError as error:
            raise self._explain(error) from None
        finally:
            call.cancel()
        raise AgentError(f"{self._name} ended the telemetry stream", "UNAVAILABLE")

    async def _call(self, method: str, request: Any, reply_type: Any, deadline: float) -> Any:
        call = self._channel.unary_unary(f"/{SERVICE}/{method}", type(request).SerializeToString, reply_type.FromString)
        try:
            reply = await call(request, timeout=deadline, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            raise self._explain(error) from None
        if reply is None:
            raise AgentError(f"{self._name} sent a reply that cannot be decoded", "INTERNAL")
        return reply

    def _explain(self, error: grpc.aio.AioRpcError) -> AgentError:
        details = " ".join("".join(c if c.isprintable() else " " for c in error.details() or "").split())
        match error.code():
            case grpc.StatusCode.UNAVAILABLE:
                message = f"cannot reach {self._name} ({_connection_problem(details)}): {self._advice}"
            case grpc.StatusCode.UNAUTHENTICATED if self._metadata:
                message = f"{self._name} refused the token: give the one in the agent's own token file"
            case grpc.StatusCode.UNAUTHENTICATED:
                message = f"{self._name} wants a token: give a token file"
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                message = f"{self._name} did not answer in time"
            case grpc.StatusCode.UNIMPLEMENTED:
                message = f"{self._name} does not offer this call: is it a Poolwatch agent?"
            case code:
                message = f"{self._name}: {details or code.name}"
        return AgentError(message, error.code().name)


def _connection_problem(details: str) -> str:
    """gRPC's own account runs to several hundred characters."""
    for sign, problem in (
        ("connection refused", "connection refused"),
        ("certificate_verify_failed", "its certificate is not trusted"),
        ("hostname verification", "its certificate is for another name"),
        ("handshake", "the TLS handshake failed"),
        ("resolv", "the name does not resolve"),
        ("timed out", "no answer"),
    ):
        if sign in details.lower():
            return problem
    return "the connection was closed"


@asynccontextmanager
async def through_cluster(api: "Api", report: NodeReport) -> AsyncIterator[AgentClient]:
    """A client for the agent that published `report`, over the API server's port-forward."""
    # Imported here so that a direct call does not pay for loading the Kubernetes client.
    from poolwatch.backends.kube.errors import ApiError
    from poolwatch.backends.kube.portforward import PortRefused, forward

    namespace, pod, port = report.agent_namespace, report.agent_pod, report.agent_port
    if report.source != AGENT and report.lacks_nvml:
        raise PoolwatchError(f"the agent on {report.node} has no working NVML: {printable(report.nvml_detail or '')}")
    if report.source != AGENT:
        raise PoolwatchError(f"{report.node} has no Poolwatch agent: {_INSTALL}")
    if not (namespace and pod and port):
        raise PoolwatchError(
            f"{report.node} names no agent pod to forward to: call its agent by address, or {_INSTALL}"
        )
    name = f"the agent on {report.node}"
    advice = f"see `kubectl -n {namespace} logs {pod}`"
    connected = False
    try:
        async with (
            forward(api, namespace, pod, port) as local_port,
            AgentClient(f"127.0.0.1:{local_port}") as client,
        ):
            client._name, client._advice, connected = name, advice, True
            yield client
    except PortRefused:
        raise PoolwatchError(f"{name} is not listening on port {port}: {advice}") from None
    except ApiError as error:
        if connected:
            raise
        if error.status == 403:
            problem = f"you need pods/portforward in {namespace}, which the Role poolwatch-profiler grants"
        elif error.status == 404:
            problem = f"its pod {namespace}/{pod} is gone; wait for the next one, or {_INSTALL}"
        else:
            problem = f"{error}; {advice}"
        raise PoolwatchError(f"cannot reach {name}: {problem}") from None
