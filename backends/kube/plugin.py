"""Run an exec credential plugin once, without blocking the event loop."""

import asyncio
import base64
import json
import logging
import math
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from poolwatch.backends.kube.errors import CredentialError
from poolwatch.backends.kube.messages import one_line
from poolwatch.backends.kube.target import Plugin, Target
from poolwatch.backends.kube.tls import read_material

logger = logging.getLogger(__name__)

_MOST_OUTPUT = 1 << 20
_MESSAGE_LENGTH = 400
# A plugin that has said something and is still running this much later is waiting for a person.
_PROMPT_AFTER = 3.0
# A browser that the plugin started may hold its pipes open long after it has exited.
_DRAIN = 1.0


class SignInNeeded(CredentialError):
    """The plugin gave no credentials while it was kept off the terminal. `Api.sign_in` may get them."""


@dataclass(frozen=True)
class Credential:
    authorization: str | None = field(default=None, repr=False)
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires: float = field(default=math.inf, compare=False)


def bearer(token: str, origin: str) -> str:
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise CredentialError(one_line(f"the token from {origin} is empty or is not one line of ASCII"))
    return f"Bearer {token}"


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, echo: bool) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.spoke, self.exited, self.drained = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._echo = echo

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            self.stdout += data[: _MOST_OUTPUT - len(self.stdout)]
            return
        self.stderr = (self.stderr + data)[-(16 << 10) :]
        self.spoke.set()
        if self._echo:
            with suppress(OSError):
                os.write(2, data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


class PluginRun:
    """One run. Unless `attached`, the plugin has no controlling terminal, so even /dev/tty is closed."""

    def __init__(self, target: Target, plugin: Plugin, attached: bool, secrets: list[str]) -> None:
        self._target, self._plugin, self._attached = target, plugin, attached
        self._name = one_line(f"credential plugin {Path(plugin.command).name}")
        self._interactive = attached and plugin.interactive_mode != "Never" and os.isatty(0)
        self._output = _Output(echo=attached)
        hidden = ("secret", "token", "password", "key")
        self._secrets = secrets + [value for name, value in plugin.env if any(word in name.lower() for word in hidden)]

    async def result(self, timeout: float, on_prompt: Callable[[CredentialError], None] | None) -> Credential:
        if self._plugin.interactive_mode == "Always" and not self._interactive:
            raise self._failure("needs a terminal to prompt on")
        logger.debug("running %s, %s the terminal", self._name, "on" if self._attached else "off")
        process = await self._start()
        listening = asyncio.create_task(self._notice_prompt(on_prompt))
        try:
            async with asyncio.timeout(timeout):
                await self._output.exited.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN):
                    await self._output.drained.wait()
        except TimeoutError:
            raise self._failure(f"gave no answer in {timeout:g} s") from None
        finally:
            listening.cancel()
            await self._end(process)
        if status := process.get_returncode():
            raise self._failure(f"exited with status {status}")
        return self._parse()

    async def _start(self) -> asyncio.SubprocessTransport:
        plugin = self._plugin
        environment = {**os.environ, **dict(plugin.env), "KUBERNETES_EXEC_INFO": self._exec_info()}
        try:
            process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self._output,
                plugin.command,
                *plugin.args,
                stdin=None if self._interactive else subprocess.DEVNULL,
                env=environment,
                start_new_session=not self._attached,
            )
        except (OSError, ValueError) as error:
            cause = "not found" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", error)
            hint = f". {plugin.install_hint}" if plugin.install_hint else ""
            raise CredentialError(one_line(f"cannot run credential plugin {plugin.command}: {cause}{hint}")) from None
        return process

    async def _end(self, process: asyncio.SubprocessTransport) -> None:
        try:
            if not self._output.exited.is_set():
                with suppress(ProcessLookupError, PermissionError):
                    (os.kill if self._attached else os.killpg)(process.get_pid(), signal.SIGKILL)
                    await self._output.exited.wait()
        finally:
            process.close()

    async def _notice_prompt(self, on_prompt: Callable[[CredentialError], None] | None) -> None:
        if on_prompt and not self._attached:
            await self._output.spoke.wait()
            await asyncio.sleep(_PROMPT_AFTER)
            on_prompt(self._failure("is waiting"))

    def _exec_info(self) -> str:
        spec: dict[str, Any] = {"interactive": self._interactive}
        if self._plugin.provide_cluster_info:
            target = self._target
            authority = read_material(target.authority or b"", "certificate authority")
            cluster = {
                "server": target.server,
                "tls-server-name": target.tls_server_name,
                "insecure-skip-tls-verify": target.insecure,
                "certificate-authority-data": base64.b64encode(authority).decode(),
                "proxy-url": target.proxy,
                "disable-compression": target.disable_compression,
            }
            spec["cluster"] = {key: value for key, value in cluster.items() if value}
            spec["cluster"]["config"] = self._plugin.cluster_config
        info = {"kind": "ExecCredential", "apiVersion": self._plugin.api_version, "spec": spec}
        return json.dumps(info, default=str)

    def _failure(self, what: str) -> CredentialError:
        said = one_line(self._output.stderr.decode(errors="replace"), self._secrets, limit=_MOST_OUTPUT)
        if len(said) > _MESSAGE_LENGTH:
            # The cause comes last, after any progress lines or traceback.
            said = "..." + said[-_MESSAGE_LENGTH:]
        kind = CredentialError if self._attached else SignInNeeded
        return kind(f"{self._name} {what}" + (f": {said}" if said else ""))

    def _parse(self) -> Credential:
        # Its output is never quoted: even a malformed reply may hold a token.
        try:
            reply = msgspec.json.decode(self._output.stdout, type=_Reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise self._failure("did not print an ExecCredential in JSON") from None
        if reply.api_version != self._plugin.api_version:
            raise CredentialError(
                one_line(
                    f"{self._name} answered in {reply.api_version}, "
                    f"but the kubeconfig asks for {self._plugin.api_version}"
                )
            )
        status = reply.status
        certificate, key = status.client_certificate_data, status.client_key_data
        if bool(certificate) != bool(key) or not (status.token or key):
            raise CredentialError(f"{self._name} gave neither a token nor a certificate with its key")
        return Credential(
            authorization=bearer(status.token, self._name) if status.token else None,
            key_pair=(certificate.encode(), key.encode()) if certificate and key else None,
            expires=status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf,
        )
