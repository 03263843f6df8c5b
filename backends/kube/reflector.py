"""Keeps one kind current: list, then watch, with relists, back-off and a deadline on silence."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from poolwatch.backends.decoding.common import Wire
from poolwatch.backends.decoding.envelope import MEDIA_TYPE, BrokenProtobuf
from poolwatch.backends.decoding.json_stream import LARGEST_OBJECT, BrokenJson
from poolwatch.backends.decoding.kinds import NODE, POD, Kind, MalformedObject, may_hold_anything, name_in
from poolwatch.backends.decoding.lists import ListMetadata, ListReader
from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError, KubeError
from poolwatch.core.model.kube.changes import Change, Drop, Listed, Put
from poolwatch.core.model.kube.records import Record
from poolwatch.core.words import printable

logger = logging.getLogger(__name__)

# After a break, events that arrive this soon are the backlog, and happened at some time during it.
_CATCH_UP = 2.0
_MOST_MALFORMED = 20
# The kinds whose events end placements, and how long this process may stand still before their times are in doubt.
_TIMED, _STALL = ("Pod", "ResourceClaim", "Workload"), 2.0


class Timing(Struct, frozen=True):
    """In seconds. The server ends a watch after `watch`, so silence for `grace` longer is a dead connection."""

    watch: float = 20
    grace: float = 5
    list_silence: float = 60
    first_retry: float = 0.8
    longest_retry: float = 15
    recheck: float = 20
    # How often new kinds are looked for, if not at each `recheck`.
    rediscover: float | None = None


# Each cluster costs the same requests whatever its size, so with several, a silent break takes longer to notice.
AMONG_SEVERAL = Timing(watch=60, rediscover=180)


class _Event(Wire):
    type: str
    object: Raw


class _Name(Wire):
    resource_version: str = ""
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Versioned(Wire):
    metadata: _Name


class _Status(Wire):
    code: int = 500
    message: str = ""


class _Rewound(KubeError):
    """The server's versions have gone back, so nothing that was read from it can be built on."""


_event = msgspec.json.Decoder(_Event).decode
_versioned = msgspec.json.Decoder(_Versioned).decode


def _expired(error: KubeError) -> bool:
    return _status(error) == HTTPStatus.GONE or _ahead_of_server(error)


def _ahead_of_server(error: KubeError) -> bool:
    return isinstance(error, _Rewound) or "too large resource version" in str(error).lower()


def _status(error: KubeError) -> int | None:
    return error.status if isinstance(error, ApiError) else None


class Reflector:
    """`emit` is also called with no changes when only the state below has changed."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        base: str,
        emit: Callable[[Sequence[Change]], None],
        timing: Timing,
        home: str,
        confined: bool = False,
    ) -> None:
        """`home` is the namespace to fall back on, and with `confined` the only one to read."""
        self.kind = kind
        self.listed = False
        self.received = 0
        self.version = ""
        self.contact_at: float | None = None
        self.error: KubeError | None = None
        self.failures = 0
        self.namespace = home if confined and kind.namespaced else None
        # The verb that is refused in every namespace tried.
        self.forbidden: str | None = None
        self.absent = False
        self.malformed: dict[str, str] = {}
        # Those of them without which the kind is not fully known.
        self.missing: set[str] = set()
        self.base = base
        self._api, self._emit, self._timing = api, emit, timing
        self._home, self._confined = home, confined
        self._protobuf = kind is POD
        self._interrupted = False
        self._gap_since: float | None = None
        self._caught_up_at = 0.0
        self._awake_at: float | None = None
        self._nudge = asyncio.Event()
        self._reading: asyncio.Timeout | None = None
        # Called before each relist, with whether the server was found to have gone back.
        self.before_relist: Callable[[bool], Awaitable[None]] | None = None
        self._went_back = self._unreached = self._expired_last = False

    def retry_now(self) -> None:
        self._nudge.set()

    def start_over(self) -> None:
        """Drops the watch and lists afresh. Until then, what is known counts as stale."""
        if self.listed and not self.absent:
            self.error = self._rewound()
            if self._reading and not self._reading.expired():
                self._reading.reschedule(0)

    def _rewound(self) -> _Rewound:
        return _Rewound(f"{self._api.target.server} has gone back, as after a restore or a rebuild: reading it again")

    async def run(self) -> None:
        pulse = asyncio.create_task(self._stay_awake())
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._reading:
                        await self._follow()
                self.version, self._went_back = "", False
        finally:
            pulse.cancel()

    async def _stay_awake(self) -> None:
        while self.kind.table in _TIMED:
            self._notice_suspension()
            self._awake_at = time.time()
            await asyncio.sleep(_STALL / 2)

    async def _follow(self) -> None:
        relist = True
        while True:
            started = time.monotonic()
            verb = "list" if relist else "watch"
            try:
                if relist:
                    if self.listed and self.before_relist:
                        await self.before_relist(self._went_back)
                    await self._list()
                    relist = False
                    continue
                # By the end of a watch, a restored server that is busy could have passed the version.
                if self._unreached:
                    await self._check_version()
                version = self.version
                await self._watch()
                if time.monotonic() - started < min(1.0, self._timing.watch / 2):
                    raise KubeError(f"{self._api.target.server} ended a watch of {self.kind.resource} at once")
                # Nodes and pods are enough to notice a restore, after which every kind starts over.
                if self.version == version and self.kind in (NODE, POD):
                    await self._check_version()
                self.failures, self._expired_last = 0, False
                relist = await self._may_widen()
            except KubeError as error:
                if time.monotonic() - started > self._timing.longest_retry and verb == "watch":
                    self.failures, self._expired_last = 0, False
                relist = relist or _expired(error) or _status(error) in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
                await self._recover(error, verb)

    async def _recover(self, error: KubeError, verb: str) -> None:
        logger.info("%s %s: %s", verb, self.kind.resource, error)
        status = _status(error)
        self._interrupted, self._unreached = True, status is None or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        if _ahead_of_server(error):
            # The server was restored from a backup, so only a consistent read will do.
            self.version, self._went_back, self.error = "", True, self._rewound()
        if status == HTTPStatus.FORBIDDEN and verb == "list" and self.kind.namespaced and self.namespace is None:
            self.namespace = self._home
            return
        # A server that is back has forgotten the version. That need not wait as long as its outage had come to.
        self.failures = min(self.failures + 1, 2) if _expired(error) and not self._expired_last else self.failures + 1
        delay = min(self._timing.first_retry * 2 ** min(self.failures - 1, 16), self._timing.longest_retry)
        delay = max(delay * random.uniform(1, 1.25), min(getattr(error, "retry_after", None) or 0, 300))
        if status == HTTPStatus.FORBIDDEN:
            # A first refused watch may mean that the list is refused too, which is worth knowing at once.
            delay = self._timing.recheck if verb == "list" or self.forbidden else 0
            self.forbidden = verb
            self.error = error if verb == "list" else None
            self.namespace = self.namespace if self._confined or verb == "watch" else None
        elif status == HTTPStatus.NOT_FOUND and self.kind.group:
            self.absent, self.error, delay = True, None, self._timing.recheck
            self._emit([Listed(self.kind.table, (), self.contact_at)])
        elif _expired(error) and self.failures == 1:
            delay = 0
        elif _status(error) == HTTPStatus.GONE:
            self.error = KubeError(f"{self._api.target.server} has moved on since the break: reading it again")
        else:
            self.error = error
        self._expired_last = _expired(error)
        self._emit(())
        self._nudge.clear()
        try:
            async with asyncio.timeout(delay):
                await self._nudge.wait()
        except TimeoutError:
            return

    async def _check_version(self) -> None:
        """A server accepts a watch from a version that it has not reached, and then says nothing."""
        try:
            # No object has this name. Without a namespace, the server may read all that etcd has to find that out.
            path = self._path(self.namespace or (self._home if self.kind.namespaced else None))
            reply = await self._api.get(path, {"fieldSelector": "metadata.name=-"}, self._timing.grace)
            current = _versioned(reply).metadata.resource_version
        except (KubeError, msgspec.DecodeError):
            return  # If the server is in trouble, the next watch will say so.
        self._unreached = False
        if current.isdecimal() and self.version.isdecimal() and int(current) < int(self.version):
            raise self._rewound()

    async def _may_widen(self) -> bool:
        if self.namespace is None or self._confined or self.kind.only:
            return False
        try:
            await self._api.get(f"{self.base}/{self.kind.plural}", {"limit": 1})
        except KubeError:
            return False
        self.namespace = None
        return True

    def _path(self, namespace: str | None) -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        only = f"?fieldSelector=metadata.name%3D{self.kind.only}" if self.kind.only else ""
        return f"{self.base}{scope}/{self.kind.plural}{only}"

    async def _list(self) -> None:
        # The watch cache answers several times faster than etcd. A relist must not be older than what is known.
        params: dict[str, str] = {"resourceVersion": "0"} if not self.listed and self.failures < 3 else {}
        if self.version:
            params = {"resourceVersion": self.version, "resourceVersionMatch": "NotOlderThan"}
        if self.listed and self.failures > 1:
            params = {}
        records: list[Record] = []
        self.received, self.malformed, self.missing = 0, {}, set()
        while (page := await self._page(params, records)).token:
            params = {"continue": page.token}
        since, self.contact_at = self.contact_at, time.time()
        self.version, self.listed, self.absent, self.error = page.resource_version, True, False, None
        self.forbidden = "watch" if self.forbidden == "watch" else None
        self._interrupted, self._gap_since, self._went_back = False, None, False
        self._emit([Listed(self.kind.table, records, since, self.namespace)])

    async def _page(self, params: dict[str, str], records: list[Record]) -> ListMetadata:
        page, silence = ListReader(self.kind, self._decode, records), self._timing.list_silence
        accept = f"{MEDIA_TYPE}, application/json" if self._protobuf else "application/json"
        try:
            async with self._api.stream(
                self._path(self.namespace), params, silence=silence, accept=accept, compress=True
            ) as chunks:
                async for chunk in chunks:
                    page.feed(chunk)
                    self.received = len(records)
            return page.finish()
        except (BrokenJson, BrokenProtobuf, msgspec.DecodeError) as error:
            self._protobuf = self._protobuf and not isinstance(error, BrokenProtobuf)
            raise KubeError(f"Cannot read the {self.kind.resource} from {self._api.target.server}: {error}") from None
        finally:
            self.received = len(records)

    def _decode(self, raw: bytes | Raw) -> Record | None:
        try:
            return self.kind.decode(raw)
        except MalformedObject as error:
            if len(self.malformed) < _MOST_MALFORMED:
                self.malformed[name_in(raw)] = str(error)
            if may_hold_anything(self.kind, raw):
                self.missing.add(name_in(raw))
            return None

    def _is_malformed(self, raw: Raw) -> bool:
        return bool(self.malformed or self.missing) and name_in(raw) in {*self.malformed, *self.missing}

    def _forget_malformed(self, raw: Raw) -> None:
        if self.malformed or self.missing:
            self.malformed.pop(name := name_in(raw), None)
            self.missing.discard(name)

    async def _watch(self) -> None:
        seconds = max(1, round(self._timing.watch))
        params = {"watch": "true", "resourceVersion": self.version or "0", "allowWatchBookmarks": "true"}
        silence = seconds + self._timing.grace
        async with self._api.stream(
            self._path(self.namespace), {**params, "timeoutSeconds": seconds}, silence=silence
        ) as chunks:
            if self._interrupted:
                self._expect_backlog(self.contact_at)
            line = bytearray()
            # Headers alone prove little: a proxy may send them and then nothing, or an error.
            confirm = asyncio.get_running_loop().call_later(min(1.0, seconds / 2), self._confirm)
            try:
                async for chunk in chunks:
                    *ends, rest = chunk.split(b"\n")
                    changes: list[Change] = []
                    self._notice_suspension()
                    since = self._gap_since if time.monotonic() < self._caught_up_at else None
                    try:
                        for end in ends:
                            changes += self._changes(bytes(line + end) if line else end, since)
                            line.clear()
                    finally:
                        self._emit(changes)
                    line += rest
                    if len(line) > LARGEST_OBJECT:
                        raise ApiError(HTTPStatus.GONE, f"an event is larger than {LARGEST_OBJECT >> 20} MiB")
                    if ends:
                        self._confirm()
            finally:
                confirm.cancel()
            if line.strip():
                raise KubeError(f"{self._api.target.server} cut a watch of {self.kind.resource} in mid-event")
            self._confirm()

    def _expect_backlog(self, since: float | None) -> None:
        if self._gap_since is None or time.monotonic() >= self._caught_up_at:
            self._gap_since = since
        self._caught_up_at = time.monotonic() + _CATCH_UP

    def _notice_suspension(self) -> None:
        """What a process reads after it was stopped, or its machine slept, is old."""
        if self._awake_at and (now := time.time()) - self._awake_at > _STALL + _STALL / 2:
            self._expect_backlog(self._awake_at)
            self._awake_at = now

    def _confirm(self) -> None:
        self._notice_suspension()
        self.contact_at, self._interrupted = time.time(), False
        if self.error or self.forbidden:
            self.error = self.forbidden = None
            self._emit(())

    def _changes(self, line: bytes, since: float | None) -> list[Change]:
        if not line.strip():
            return []
        try:
            event = _event(line)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=_Status)
                raise ApiError(status.code, printable(f"{self._api.target.server}: {status.message}")[:300])
            metadata = _versioned(event.object).metadata
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise KubeError(f"{self._api.target.server} sent something other than a watch event") from None
        self.version = metadata.resource_version or self.version
        if event.type == "BOOKMARK":
            return []
        self._forget_malformed(event.object)
        record = self._decode(event.object)
        if event.type != "DELETED" and record:
            return [Put(self.kind.table, record, since)]
        # One that can be read, and no longer concerns GPUs, is dropped too.
        if event.type != "DELETED" and self._is_malformed(event.object):
            return []
        self._forget_malformed(event.object)
        return [
            Drop(
                self.kind.table,
                record or Record(name=metadata.name, namespace=metadata.namespace, uid=metadata.uid),
                since,
            )
        ]
