"""The GPU part of a profile."""

from poolwatch.backends.nvml.worker import DEADLINE, Worker
from poolwatch.core.model.profiles import GpuFacts


async def probe_gpus(deadline: float = DEADLINE) -> tuple[GpuFacts, ...]:
    """Facts about every card. A lost card is an entry with an error; a hang or a crash raises NvmlError."""
    worker = Worker(deadline)
    try:
        return tuple([await worker.facts(index) for index in range(await worker.count())])
    finally:
        await worker.stop()
