"""Measures this host and keeps the result. Every profile, asked for or not, is made by `Profiler.run`."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from poolwatch.agent import host
from poolwatch.backends.nvml import DEADLINE, probe_gpus
from poolwatch.backends.storage.profile_store import AlreadyRunning, DamagedFile, ProfileStore, StoreError
from poolwatch.core.errors import PoolwatchError
from poolwatch.core.model.profiles import Benchmark, Profile, measured_class

log = logging.getLogger(__name__)


class Profiler:
    """`profile` and `previous` are what is stored. If the file cannot be read, `problem` says why."""

    def __init__(
        self,
        state_dir: Path,
        backend: str,
        pool: str | None = None,
        *,
        nvml_deadline: float = DEADLINE,
        benchmark: Callable[[], Benchmark] = host.run_benchmark,
    ) -> None:
        self.backend = backend
        self.profile: Profile | None = None
        self.previous: Profile | None = None
        self.problem: str | None = None
        self._state_dir = state_dir
        self._store = ProfileStore(state_dir)
        self._pool = pool
        self._nvml_deadline = nvml_deadline
        self._benchmark = benchmark
        with suppress(StoreError):
            self._load()

    async def run(self, skip_gpu: bool = False) -> Profile:
        """A failed or cancelled run changes nothing. Raises AlreadyRunning during another run."""
        with self._store.exclusive():
            with suppress(DamagedFile):
                self._load()
            profile = await self._measure(skip_gpu)
            self._store.save(profile)
            self._load()
        log.info("recorded a profile of %s: %s", self.backend, profile.measured_class or "class unknown")
        return profile

    async def run_at_join(self) -> None:
        """Records a first profile. It is best effort, so a failure is only logged."""
        if self.profile or self.problem:
            return
        try:
            await self.run()
        except AlreadyRunning:
            log.info("no profile at join: one is being recorded already")
        except PoolwatchError as error:
            log.warning("no profile at join: %s", error)
        except Exception:
            log.exception("no profile at join")

    def _load(self) -> None:
        try:
            self.profile, self.previous = self._store.load()
        except StoreError as error:
            self.problem = str(error)
            raise
        self.problem = None

    async def _measure(self, skip_gpu: bool) -> Profile:
        if not skip_gpu:
            gpus, probed_at = await probe_gpus(self._nvml_deadline), time.time()
        elif self.profile and self.profile.gpus_probed_at is not None:
            gpus, probed_at = self.profile.gpus, self.profile.gpus_probed_at
        else:
            gpus, probed_at = (), None
        try:
            benchmark = await asyncio.to_thread(self._benchmark)
        except Exception as error:
            raise PoolwatchError(f"the benchmark failed: {str(error) or type(error).__name__}") from None
        cores = os.cpu_count()
        return Profile(
            backend=self.backend,
            profiled_at=time.time(),
            pool=self._pool,
            reported_class=self._pool,
            measured_class=None if probed_at is None else measured_class(gpus, cores),
            cpu_cores=cores,
            cpu_model=host.cpu_model(),
            memory_bytes=host.memory_bytes(),
            disk_bytes=host.disk_bytes(self._state_dir),
            benchmark=benchmark,
            gpus=gpus,
            gpus_probed_at=probed_at,
        )
