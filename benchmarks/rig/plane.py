"""A real etcd and API server that hold a layout, and the plain download that any client must pay for."""

import http.client
import itertools
import shutil
import ssl
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from benchmarks.rig.layout import Layout
from benchmarks.rig.manifests import Json, manifests
from tests.support.control_plane import ControlPlane
from tests.support.waiting import until

Write = tuple[str, Json | None]
# etcd takes at most 128 operations and 1.5 MiB in one transaction.
_BATCH = 64


@dataclass(frozen=True)
class Access:
    kubeconfig: Path
    url: str
    ca_file: Path
    token: str
    etcd_url: str

    @contextmanager
    def get(self, path: str, encoding: str = "identity") -> Iterator[http.client.HTTPResponse]:
        context = ssl.create_default_context(cafile=self.ca_file)
        with closing(http.client.HTTPSConnection(urlsplit(self.url).netloc, context=context)) as connection:
            connection.request(
                "GET", path, None, {"Authorization": f"Bearer {self.token}", "Accept-Encoding": encoding}
            )
            reply = connection.getresponse()
            if reply.status != 200:
                raise ConnectionError(f"GET {path}: {reply.status} {reply.read(500)!r}")
            yield reply


class Etcd:
    """Writing here costs the API server a fraction of what its own endpoints do, and gives the same watch events."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)

    def write(self, writes: Iterable[Write]) -> int:
        """None deletes a key. Returns the revision of the last write."""
        operations = (
            {"requestPut": {"key": key.encode(), "value": msgspec.json.encode(value)}}
            if value
            else {"requestDeleteRange": {"key": key.encode()}}
            for key, value in writes
        )
        revision = 0
        while batch := list(itertools.islice(operations, _BATCH)):
            self._connection.request("POST", "/v3/kv/txn", msgspec.json.encode({"success": batch}))
            reply = self._connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                raise RuntimeError(f"etcd refused a write: {body[:500]!r}")
            revision = int(msgspec.json.decode(body)["header"]["revision"])
        return revision


class FilledPlane(ControlPlane):
    """With `kept`, a copy of the filled etcd folder stays there, and later runs of the same size start from it."""

    def __init__(self, folder: Path, layout: Layout, kept: Path | None) -> None:
        super().__init__(folder, scheduler=False, controllers=False, apiserver_args=["--request-timeout=10m"])
        self.access = Access(self.kubeconfig, self.url, self.ca_file, self.token, self.etcd_url)
        self._layout = layout
        self._kept = kept and kept / f"{len(layout.nodes)}-nodes-{len(layout.pods)}-pods"

    def _start_etcd(self) -> None:
        if self._kept and self._kept.exists():
            shutil.copytree(self._kept, self.folder / "etcd")
            super()._start_etcd()
            return
        super()._start_etcd()
        until(self._etcd_answers)
        Etcd(self.etcd_url).write(manifests(self._layout, time.time()))
        if self._kept:
            self.daemons.pop("etcd").stop()
            shutil.copytree(self.folder / "etcd", self._kept.with_suffix(".part"), dirs_exist_ok=True)
            self._kept.with_suffix(".part").rename(self._kept)
            super()._start_etcd()

    def _etcd_answers(self) -> bool:
        try:
            return bool(Etcd(self.etcd_url).write([("/nothing", None)]))
        except (OSError, RuntimeError):
            return False

    def _removable(self) -> Iterator[tuple[object, Json]]:
        # This plane is never reset, and listing all of it takes minutes.
        return iter(())


def _drain(access: Access, plural: str, unpack: bool) -> int:
    size, unpacker = 0, zlib.decompressobj(31)
    with access.get(f"/api/v1/{plural}?resourceVersion=0", "gzip") as reply:
        unpack = unpack and reply.getheader("Content-Encoding") == "gzip"
        while chunk := reply.read(1 << 18):
            size += len(unpacker.decompress(chunk) if unpack else chunk)
    return size


def json_bytes(access: Access, plural: str) -> int:
    return _drain(access, plural, unpack=True)


def download_seconds(access: Access) -> float:
    """Nodes and pods side by side, as gzipped JSON from the watch cache, thrown away unread."""
    started = time.monotonic()
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda plural: _drain(access, plural, unpack=False), ("nodes", "pods")))
    return time.monotonic() - started
