"""Keep one current credential for every request, and renew it once however many ask."""

import asyncio
import base64
import os
import termios
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from poolwatch.backends.kube.errors import CredentialError
from poolwatch.backends.kube.messages import one_line
from poolwatch.backends.kube.plugin import Credential, PluginRun, SignInNeeded, bearer
from poolwatch.backends.kube.target import Login, Plugin, Target
from poolwatch.backends.kube.tls import read_material

Terminal = Callable[[], AbstractContextManager[None]]

# The kubelet swaps a pod's token minutes before it expires. client-go reads the file once a minute.
REREAD_AFTER = 60.0
# What each plugin last gave for a server. A second connection must not ask for a second sign-in.
_given: dict[tuple[Plugin | None, str], Credential] = {}


class _Renewal:
    """One attempt to get a credential, shared by its waiters and cancelled with the last of them."""

    def __init__(self, fetch: Callable[["_Renewal"], Awaitable[Credential]]) -> None:
        self._prompt: asyncio.Future[CredentialError] = asyncio.get_running_loop().create_future()
        self._waiters = 0
        self.on_terminal = False
        self.task = asyncio.ensure_future(fetch(self))
        # A plugin may fail after its waiters were sent away with its prompt.
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())

    def is_running(self) -> bool:
        return not self.task.done() and not self.task.cancelling()

    def report_prompt(self, error: CredentialError) -> None:
        """Release the waiters with the plugin's words. It runs on, as a browser login may yet finish."""
        self._prompt.set_result(error)

    async def wait(self) -> Credential | None:
        """None if this attempt was called off."""
        self._waiters += 1
        outcomes: list[asyncio.Future[Any]] = [self.task, self._prompt]
        try:
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            if self._waiters == 1:
                self.task.cancel()
            raise
        finally:
            self._waiters -= 1
        if not self.task.done():
            raise SignInNeeded(str(self._prompt.result()))
        return None if self.task.cancelled() else self.task.result()

    async def stop(self) -> None:
        if self.is_running():
            self.task.cancel()
        await asyncio.wait([self.task])


class Credentials:
    """With a `terminal` to lend, a full-screen program owns the tty and plugins run away from it."""

    def __init__(self, target: Target, terminal: Terminal | None, plugin_timeout: float) -> None:
        self._target, self._terminal, self._plugin_timeout = target, terminal, plugin_timeout
        self._key = target.login.plugin, target.server
        self._current: Credential | None = None
        self._renewal: _Renewal | None = None
        self._may_prompt_unasked = terminal is not None
        self._closed = False
        self._recent_secrets: deque[str] = deque(maxlen=4)
        if (earlier := _given.get(self._key)) and time.time() < earlier.expires:
            self._take(earlier)

    def secrets(self) -> list[str]:
        return [*self._recent_secrets, self._target.login.password or ""]

    async def current(self) -> Credential:
        while self._current is None or time.time() >= self._current.expires:
            if self._closed:
                raise CredentialError(f"the connection to {self._target.server} is closed")
            if self._renewal is None or not self._renewal.is_running():
                self._renewal = _Renewal(self._fetch)
            try:
                if credential := await self._renewal.wait():
                    return credential
            except SignInNeeded:
                # At start-up a prompt is expected. Later it would swallow keys meant for the screen.
                if not (self._may_prompt_unasked or self._is_signing_in()):
                    raise
                return await self.sign_in()
        return self._current

    async def replace(self, rejected: Credential) -> Credential:
        if self._current is rejected:
            self._current = None
        if _given.get(self._key) is rejected:
            _given.pop(self._key, None)
        return await self.current()

    async def sign_in(self) -> Credential:
        self._may_prompt_unasked = False
        if self._renewal is None or not self._is_signing_in():
            earlier = self._renewal
            self._renewal = _Renewal(lambda renewal: self._fetch(renewal, earlier))
            self._renewal.on_terminal = True
        return await self._renewal.wait() or await self.current()

    def _is_signing_in(self) -> bool:
        return self._renewal is not None and self._renewal.on_terminal and self._renewal.is_running()

    async def close(self) -> None:
        self._closed = True
        if self._renewal:
            await self._renewal.stop()

    async def _fetch(self, renewal: _Renewal, earlier: _Renewal | None = None) -> Credential:
        if earlier:
            await earlier.stop()
        login = self._target.login
        if login.plugin:
            credential = _given[self._key] = await self._run_plugin(login.plugin, renewal)
        else:
            credential = await asyncio.to_thread(_read_login, login)
        self._take(credential)
        return credential

    def _take(self, credential: Credential) -> None:
        if credential.authorization:
            self._recent_secrets.append(credential.authorization.partition(" ")[2])
        self._current, self._may_prompt_unasked = credential, False

    async def _run_plugin(self, plugin: Plugin, renewal: _Renewal) -> Credential:
        terminal = self._terminal
        attached = (os.isatty(0) or os.isatty(2)) if terminal is None else renewal.on_terminal
        run = PluginRun(self._target, plugin, attached, self.secrets())
        # Without a screen to update, the caller may as well wait for a login in the browser.
        on_prompt = None if terminal is None else renewal.report_prompt
        if not attached:
            return await run.result(self._plugin_timeout, on_prompt)
        failure: BaseException
        with ExitStack() as loan:
            try:
                loan.enter_context(nullcontext() if terminal is None else terminal())
            except Exception as error:
                raise CredentialError(one_line(f"cannot lend the terminal to the plugin: {error}")) from error
            loan.enter_context(_modes_restored())
            try:
                return await run.result(self._plugin_timeout, on_prompt)
            except BaseException as error:
                # Textual's `suspend` does not take the terminal back if an exception passes through it.
                failure = error
        raise failure


@contextmanager
def _modes_restored() -> Iterator[None]:
    """A plugin that is killed at a password prompt leaves echo off."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        with suppress(termios.error):
            if modes and termios.tcgetattr(0) != modes:
                termios.tcsetattr(0, termios.TCSANOW, modes)


def _read_login(login: Login) -> Credential:
    authorization = None
    if login.token:
        authorization = bearer(login.token, "the kubeconfig")
    elif login.username:
        authorization = "Basic " + base64.b64encode(f"{login.username}:{login.password or ''}".encode()).decode()
    if login.token_file:
        try:
            token = read_material(login.token_file, "token file").decode(errors="replace")
            authorization = bearer(token, str(login.token_file))
        except CredentialError:
            if not login.token:
                raise
    key_pair = None
    if login.certificate and login.key:
        key_pair = (
            read_material(login.certificate, "client certificate"),
            read_material(login.key, "client key"),
        )
    return Credential(authorization, key_pair, expires=time.time() + REREAD_AFTER)
