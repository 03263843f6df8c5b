"""Servers that run beside a test: child processes, and event loops on their own thread."""

import asyncio
import contextlib
import socket
import subprocess
import threading


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Daemon:
    """A child process that dies with this one, even when this one is killed."""

    def __init__(self, command, log):
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        # The guard's input closes when we die. PR_SET_PDEATHSIG would follow the calling thread instead.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; kill -9 "$0"', str(self.process.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def check(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args[0]} exited:\n{self.log.read_text()[-2000:]}")

    def stop(self):
        self._guard.kill()
        self._guard.communicate()
        self.process.kill()
        self.process.wait()


class ThreadedServer:
    """A loopback server with its own event loop, so that blocking test code cannot stall it."""

    def serve(self):
        """An async context manager that listens for as long as it is open."""
        raise NotImplementedError

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=60)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = contextlib.AsyncExitStack()
        self.call(self._stack.enter_async_context(self.serve()))
        return self

    def __exit__(self, *_):
        self.call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _shut_down(self):
        await self._stack.aclose()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


@contextlib.asynccontextmanager
async def web_server(handler, ssl_context):
    """Send every request to `handler`, and yield the port."""
    from aiohttp import web

    server = web.Server(handler, handler_cancellation=True, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
