"""A large cluster that arrives in slow pages. A stand-in server is used, because it can stop between them."""

import asyncio
import contextlib
import json
import sqlite3
import time
from contextlib import closing

import pytest
from aiohttp import web
from msgspec.structs import replace

from poolwatch.backends.storage.history.database import open_for_writing
from poolwatch.backends.storage.history.retention import EVERYTHING
from poolwatch.backends.storage.history.writer import write_once
from poolwatch.core.inventory.builder import Inventory
from poolwatch.engine.options import Options
from poolwatch.engine.sources import open_source
from tests.console.app.driving import console as open_console
from tests.support.control_plane import write_kubeconfig
from tests.support.daemons import ThreadedServer, web_server
from tests.support.installed import POOLWATCH
from tests.support.objects import node, pod, put
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.slow

NODES, PODS, PAGE = 1000, 20_000, 5000


class SlowPages(ThreadedServer):
    def waits(self, request):
        return request.path.endswith("/pods") and "continue" in request.query

    @contextlib.asynccontextmanager
    async def serve(self):
        self._go_on = asyncio.Event()
        async with web_server(self._handle, None) as self.port:
            yield

    async def go_on(self):
        self._go_on.set()

    async def _handle(self, request):
        if "watch" in request.query:
            await web.StreamResponse().prepare(request)
            await asyncio.Event().wait()
        if self.waits(request):
            await self._go_on.wait()
        start, items, more = int(request.query.get("continue", 0)), [], ""
        if request.path.endswith("/nodes"):
            items = [node(f"n{number}") for number in range(NODES)]
        elif request.path.endswith("/pods"):
            items = [pod(f"p{n}", 4 * (n < 2 * NODES), on=f"n{n % NODES}") for n in range(start, start + PAGE)]
            more = str(start + PAGE) if start + PAGE < PODS else ""
        return web.Response(text=json.dumps({"metadata": {"resourceVersion": "1", "continue": more}, "items": items}))


class SlowBudgets(SlowPages):
    def waits(self, request):
        return request.path.endswith("/poddisruptionbudgets")


async def test_progress_shows_and_keys_answer_until_the_total_is_whole(tmp_path):
    with SlowPages() as server:
        kubeconfig = write_kubeconfig(tmp_path / "config", {"server": f"http://127.0.0.1:{server.port}"}, {})
        async with open_console(kubeconfig=str(kubeconfig), loaded=False) as console:
            await console.sees("LOADING", "read 1,000 nodes and 5,000 pods so far")
            assert "held" not in console.lines[0]
            await console.press("3")
            await console.sees("[3 Placements]", "Loading")
            server.call(server.go_on())
            await console.sees("LIVE", "8,000 GPUs 8,000 held 0 free", "default/p0")


async def test_the_counts_do_not_wait_for_kinds_that_only_verdicts_need(tmp_path):
    with SlowBudgets() as server:
        kubeconfig = write_kubeconfig(tmp_path / "config", {"server": f"http://127.0.0.1:{server.port}"}, {})
        async with open_console(kubeconfig=str(kubeconfig), loaded=False) as console:
            await console.sees("LOADING", "8,000 GPUs 8,000 held 0 free")
            server.call(server.go_on())
            await console.sees("LIVE", "8,000 GPUs 8,000 held 0 free")


async def test_a_second_start_shows_the_recorded_counts_with_their_age_until_the_present_ones_come(tmp_path):
    with SlowPages() as server:
        url = f"http://127.0.0.1:{server.port}"
        kubeconfig, db = str(write_kubeconfig(tmp_path / "config", {"server": url}, {})), tmp_path / "history.db"
        inventory = Inventory()
        inventory.apply(map(put, (node("old"), pod("gone", 3, "old"))))
        origin = open_source(Options(kubeconfig=kubeconfig)).origin()
        write_once(
            db, EVERYTHING, inventory.fleet(time.time() - 3 * 3600 - 60, replace(origin, unreadable=(), loading=None))
        )
        async with open_console(kubeconfig=kubeconfig, db=db, loaded=False) as console:
            await console.sees("LOADING 3h0", "m old 8 GPUs 3 held 5 free", "AS RECORDED 3h0", "3/8 5 0")
            await console.press("enter", "f")
            await console.sees("There is no GPU pool")
            server.call(server.go_on())
            await console.sees("LIVE", "8,000 GPUs")
            assert "RECORDED" not in console.text


def test_quitting_leaves_a_large_first_write_to_finish_by_itself(tmp_path):
    db = tmp_path / "history.db"
    open_for_writing(db).close()
    with SlowPages() as server, closing(sqlite3.connect(db, isolation_level=None)) as other:
        server.call(server.go_on())
        kubeconfig = write_kubeconfig(tmp_path / "config", {"server": f"http://127.0.0.1:{server.port}"}, {})
        other.execute("BEGIN IMMEDIATE")
        with on_terminal(POOLWATCH, "--kubeconfig", kubeconfig, "--db", db) as terminal:
            terminal.expect("LIVE")
            terminal.press("q")
            assert terminal.exit_status() == 0
        other.execute("COMMIT")
        until(lambda: other.execute("SELECT count(*) FROM placements").fetchone() == (2 * NODES,))
