"""A program for the terminal tests: it asks for the version, with or without a Textual screen."""

import asyncio
import contextlib
import sys
from typing import ClassVar

from textual.app import App
from textual.widgets import Static

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import KubeError
from poolwatch.backends.kube.kubeconfig import load_target


async def ask(api):
    try:
        await api.get("/version")
    except KubeError as error:
        return f"STALE {error}"
    return "LIVE"


class Screen(App):
    BINDINGS: ClassVar = [("g", "get"), ("l", "sign_in"), ("q", "quit")]

    def compose(self):
        yield Static(markup=False)

    @contextlib.contextmanager
    def lend_terminal(self):
        # Painting while suspended would fill the driver's queue and block the event loop.
        with self.batch_update(), self.suspend():
            yield

    async def on_mount(self):
        self.api = await Api(load_target(), self.lend_terminal).__aenter__()
        self.action_get()

    async def on_unmount(self):
        await self.api.__aexit__()

    def action_get(self):
        self.run_worker(self.show())

    def action_sign_in(self):
        self.run_worker(self.show(sign_in=True))

    async def show(self, sign_in=False):
        if sign_in:
            await self.api.sign_in()
        self.query_one(Static).update(await ask(self.api))


async def headless():
    async with Api(load_target()) as api:
        print(await ask(api))


if __name__ == "__main__":
    if sys.argv[1] == "screen":
        Screen().run()
    else:
        asyncio.run(headless())
