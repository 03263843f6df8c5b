"""Saved kubectl output, or a saved snapshot."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from poolwatch.backends.files.dump import Dump
from poolwatch.backends.files.one_object import saved_object
from poolwatch.backends.files.saved_clusters import detail_of, is_set
from poolwatch.backends.sources.base import Emit, Source
from poolwatch.backends.storage.snapshot import restore
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.evidence.dossier import Dossier
from poolwatch.core.model.fleet import Origin
from poolwatch.core.model.kube.changes import Listed
from poolwatch.core.model.kube.described import Link
from poolwatch.core.model.kube.records import Event
from poolwatch.core.model.kube.references import Reference
from poolwatch.core.words import counted, some

_Answer = TypeVar("_Answer")


def _in_background(work: Callable[[], _Answer]) -> asyncio.Future[_Answer]:
    """On a daemon, so that quitting does not wait for a large file or an idle pipe."""
    done: Future[_Answer] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    done.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)


class FileSource(Source):
    """`at` is the moment that the files show. By default it is their newest timestamp.

    `cluster` is the context that they were saved from, which printed commands then name.
    """

    def __init__(self, paths: Sequence[str], at: float | None = None, cluster: str | None = None) -> None:
        self._paths, self._cluster = paths, cluster
        self._at = at
        self._dossier = Dossier(whole=True)
        self._count = 0
        self._loaded = False
        names = ["stdin" if path == "-" else Path(path).name for path in paths]
        flags = tuple(f"--from={path}" for path in paths)
        context = (f"--context={cluster}",) if cluster else ()
        self._origin = Origin(
            kind="file", name=cluster or some(names, 1), kubectl_flags=context, source_flags=(*flags, *context)
        )

    def origin(self) -> Origin:
        if self._loaded:
            return self._origin
        return replace(self._origin, loading=f"read {counted(self._count, 'object')} so far", unreadable=("Pod",))

    def now(self) -> float:
        return self._at or super().now()

    def contact_at(self) -> float | None:
        return self._at

    async def run(self, emit: Emit) -> None:
        await self._load(emit)
        await asyncio.Event().wait()

    async def _load(self, emit: Emit) -> None:
        dump = Dump(lambda count: setattr(self, "_count", count))

        def read() -> None:
            if self._cluster and not self._paths[1:] and is_set(self._paths[0]):
                dump.snapshot = detail_of(self._paths[0], self._cluster)
            else:
                dump.read(self._paths)

        reading = _in_background(read)
        while not (await asyncio.wait([reading], timeout=0.3))[0]:
            emit(())
        reading.result()

        if dump.snapshot is not None:
            saved, self.snapshot = restore(self._origin.name, dump.snapshot)
            self.findings = saved.findings
            self.parts, at, self._dossier = saved.parts, saved.at, Dossier(whole=True, leads=saved.leads)
            self._origin = replace(
                self._origin, simulated=saved.simulated, unreadable=saved.unreadable, warnings=saved.warnings
            )
            if self._cluster:
                self._origin = replace(self._origin, cluster_uid=saved.cluster_uid)
        else:
            at, self._dossier = dump.newest or self.now(), dump.dossier
            self._origin = replace(self._origin, warnings=dump.warnings, unreadable=tuple(sorted(dump.incomplete)))
        self._at = self._at or at
        self._dossier.add_events(each for each in dump.tables.pop("Event", {}).values() if isinstance(each, Event))
        emit([Listed(table, list(records.values())) for table, records in dump.tables.items()])
        if self.count:
            await self.count(self._origin)
        self._loaded = True
        emit(())

    def dossier(self) -> Dossier:
        return self._dossier

    async def events(self, namespace: str, about: Sequence[str]) -> list[Event]:
        links = (Link(kind, namespace, name) for kind, _, name in (each.partition("/") for each in about))
        return [event for link in links for event in self._dossier.events(link)]

    async def fetch(self, asked: Reference) -> dict[str, Any] | None:
        if self.parts:
            raise PoolwatchError("A Poolwatch snapshot holds no whole objects: open the output of kubectl for those")
        return await _in_background(lambda: saved_object(self._paths, asked))
