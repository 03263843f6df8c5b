"""User, mount, PID, network, cgroup, UTS and IPC namespaces, whose root is nobody on the host."""

import asyncio
import contextlib
import ctypes
import shlex
import subprocess
from pathlib import Path

from tests.support.daemons import ThreadedServer
from tests.support.tunnels import copy

OUTER_ID = 500_000
_CLONE_NEWNET = 0x40000000
# It ends when its input closes, even if the tests are killed, and takes every process inside with it.
_FIRST_PROCESS = "read -r outer_pid _ </proc/self/stat; echo $outer_pid; cat >/dev/null"
_UNSHARE = "unshare --mount --propagation=private --pid --net --cgroup --uts --ipc --fork --kill-child"


class Namespaces:
    def __enter__(self):
        ids = [f"--reuid={OUTER_ID}", f"--regid={OUTER_ID}", "--clear-groups"]
        script = f"echo; read -r _ && exec {_UNSHARE} sh -c {shlex.quote(_FIRST_PROCESS)}"
        self._process = subprocess.Popen(
            ["setpriv", *ids, "unshare", "--user", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        self._process.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{self._process.pid}/{name}").write_text(f"0 {OUTER_ID} 65536\n")
        self._process.stdin.write(b"\n")
        self.pid = int(self._process.stdout.readline())
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def command(self, *words):
        """Runs as root of all the namespaces, with nothing of our environment."""
        kinds = ["--user", "--mount", "--pid", "--net", "--cgroup", "--uts", "--ipc"]
        path = "PATH=/opt/runtime/bin:/opt/runtime/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
        return ["nsenter", f"--target={self.pid}", *kinds, "env", "-i", path, *map(str, words)]

    def on_its_network(self, *words):
        return ["nsenter", f"--target={self.pid}", "--net", *map(str, words)]

    def run(self, script, stdin=subprocess.DEVNULL):
        done = subprocess.run(self.command("sh", "-ec", script), stdin=stdin, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{script}: {done.stderr}")
        return done.stdout

    def share(self, source, target, writable=False):
        """Mounts a folder of the host inside. Its parents may be closed to the root there, so we do it."""
        self.run(f"mkdir -p {target}")
        mount = ["mount", "--no-mtab", "--bind", *([] if writable else ["--read-only"]), source.resolve(), target]
        subprocess.run(["nsenter", f"--target={self.pid}", "--mount", "--pid", *mount], check=True)

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")


class Doorway(ThreadedServer):
    """Leads a loopback port of the host to an address inside."""

    def __init__(self, namespaces, port, destination):
        self._namespaces, self._port, self._destination = namespaces, port, destination

    @contextlib.asynccontextmanager
    async def serve(self):
        server = await asyncio.start_server(self._handle, "127.0.0.1", self._port)
        with contextlib.closing(server):
            # Only this thread moves, and a socket stays in the namespace in which it was made.
            with Path(f"/proc/{self._namespaces.pid}/ns/net").open() as network:
                if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
            yield

    async def _handle(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*self._destination)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
