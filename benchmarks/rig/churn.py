"""Steady pod churn and recognisable probes, from a process of their own so that they delay no measurement."""

import itertools
import multiprocessing
import random
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from http.client import HTTPResponse
from multiprocessing.connection import Connection
from typing import Literal, Self

from benchmarks.rig.layout import GPUS_PER_NODE, POOLS, PROBE_NODES, Layout, Pod, Workload, suffix
from benchmarks.rig.manifests import pod_key, pod_manifest
from benchmarks.rig.plane import Access, Etcd, Write

Probing = Literal["holders", "waiters"] | None
PROBE_SLOTS = PROBE_NODES * GPUS_PER_NODE
_PROBE = Workload("Deployment", "default", "probe", "1", 3600, gpus=1)
# It fits on no node until others have moved, and could preempt, so its verdict takes a search and a forecast.
_WAITER = Workload(
    "Deployment", "default", "waiter", "1", 3600, GPUS_PER_NODE, POOLS[0][0], 48000, 500_000, priority_class="serving"
)
# As many as one screen shows, at up to four lines each.
_MOST_WAITERS = 8
_TICK = 0.02
_VERSION = re.compile(rb'"resourceVersion":"(\d+)"')
# So many pods are part of the way through a change at any time.
_UNDER_WAY = 100


@dataclass(frozen=True)
class Outcome:
    """`probes` holds each probe's serial, and the time just before it was written."""

    events_a_second: float
    probes: list[tuple[int, float]]


def probe_name(serial: int) -> str:
    return f"probe-{serial:06}"


def waiter_name(serial: int) -> str:
    return f"waiter-{serial:06}"


def _waiter(serial: int) -> Pod:
    return Pod(_WAITER, waiter_name(serial), None, "pending")


def held_after(serial: int) -> int:
    """Each probe takes one more GPU of the probe pool. The one that finds it full empties it first."""
    return serial % PROBE_SLOTS + 1


def _put(pod: Pod, now: float | None = None) -> Write:
    return pod_key(pod), pod_manifest(pod, now or time.time())


def _lines(reply: HTTPResponse) -> Iterator[bytes]:
    rest = b""
    while chunk := reply.read1(1 << 20):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


class _Worker:
    def __init__(self, access: Access, layout: Layout) -> None:
        self._access, self._nodes = access, layout.nodes
        self._etcd = Etcd(access.etcd_url)
        self._chance = random.Random(0)
        settled = [pod for pod in layout.pods if pod.state == "running" and pod.workload.kind != "DaemonSet"]
        self._holders = [pod for pod in settled if pod.workload.gpus]
        self._others = [pod for pod in settled if not pod.workload.gpus]
        self._stories: deque[Iterator[Write]] = deque()
        self._serial = -1
        self._waiters: deque[int] = deque()
        self._waiter_serials = itertools.count()
        self._delivered = 0

    def _story(self) -> Iterator[Write]:
        """Half are about GPU pods. Most replace the pod, and the rest fail its readiness for a while."""
        pods = self._chance.choice((self._holders, self._others))
        pod, now = pods.pop(self._chance.randrange(len(pods))), time.time()
        if self._chance.random() < 0.3:
            yield _put(replace(pod, state="unready"), now)
        else:
            yield _put(replace(pod, state="terminating"), now)
            yield pod_key(pod), None
            pod, now = replace(pod, name=pod.name[:-5] + suffix(self._chance), age=1), time.time()
            yield _put(replace(pod, node=None, state="pending"), now)
            yield _put(replace(pod, state="starting"), now)
        yield _put(pod, now)
        pods.append(pod)

    def _next_write(self) -> Write:
        while True:
            story = self._stories.popleft() if len(self._stories) >= _UNDER_WAY else self._story()
            if write := next(story, None):
                self._stories.append(story)
                return write

    def _probe_pod(self, serial: int) -> Pod:
        node, gpu = divmod(serial % PROBE_SLOTS, GPUS_PER_NODE)
        return Pod(_PROBE, probe_name(serial), self._nodes[node], first_gpu=gpu)

    def _probe(self) -> tuple[int, float]:
        self._serial += 1
        full = self._serial and not self._serial % PROBE_SLOTS
        earlier = range(self._serial - PROBE_SLOTS, self._serial) if full else ()
        writes: list[Write] = [(pod_key(self._probe_pod(serial)), None) for serial in earlier]
        writes.append(_put(self._probe_pod(self._serial)))
        sent = time.monotonic()
        self._etcd.write(writes)
        return self._serial, sent

    def _waiting_probe(self) -> tuple[int, float]:
        self._waiters.append(serial := next(self._waiter_serials))
        gone = [self._waiters.popleft()] if len(self._waiters) > _MOST_WAITERS else []
        writes = [_put(_waiter(serial)), *((pod_key(_waiter(each)), None) for each in gone)]
        sent = time.monotonic()
        self._etcd.write(writes)
        return serial, sent

    def _count(self, revision: int) -> None:
        """A watch of its own, to count what the API server really delivers. A busy server ends watches."""
        with suppress(OSError):
            while True:
                with self._access.get(f"/api/v1/pods?watch=true&resourceVersion={revision}") as reply:
                    for event in _lines(reply):
                        if not (version := _VERSION.search(event)):
                            return
                        revision = int(version[1])
                        self._delivered += 1

    def _churn(self, orders: Connection, rate: float, probing: Probing) -> Outcome:
        started, delivered, written, probes = time.monotonic(), self._delivered, 0, []
        probe_at = started + 1
        while not orders.poll(_TICK):
            due = min(int((time.monotonic() - started) * rate) - written, _UNDER_WAY // 2)
            self._etcd.write([self._next_write() for _ in range(due)])
            written += due
            if probing and time.monotonic() >= probe_at:
                probes.append(self._probe() if probing == "holders" else self._waiting_probe())
                probe_at += self._chance.uniform(0.1, 0.4)
        orders.recv()
        return Outcome((self._delivered - delivered) / (time.monotonic() - started), probes)

    def serve(self, orders: Connection) -> None:
        for _ in range(PROBE_SLOTS):
            self._probe()
        threading.Thread(target=self._count, args=[self._etcd.write([("/nothing", None)])], daemon=True).start()
        orders.send(None)
        while True:
            outcome = self._churn(orders, *orders.recv())
            while writes := [write for story in self._stories if (write := next(story, None))]:
                self._etcd.write(writes)
            self._stories.clear()
            self._etcd.write((pod_key(_waiter(serial)), None) for serial in self._waiters)
            self._waiters.clear()
            while held_after(self._serial) < PROBE_SLOTS:
                self._probe()
            orders.send(outcome)


def _serve(access: Access, layout: Layout, orders: Connection) -> None:
    with suppress(EOFError, BrokenPipeError):
        _Worker(access, layout).serve(orders)


class Churn:
    """Whenever it is not running, the probe pool is full and as many GPUs are held elsewhere as at first."""

    def __init__(self, access: Access, layout: Layout) -> None:
        self._orders, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(access, layout, theirs))
        self._process.start()
        theirs.close()
        self._orders.recv()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def start(self, rate: float, probing: Probing = None) -> None:
        self._orders.send((rate, probing))

    def stop(self) -> Outcome:
        self._orders.send(None)
        outcome: Outcome = self._orders.recv()
        return outcome
