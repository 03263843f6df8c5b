"""NVIDIA GPUs through NVML, which only ever runs in a child process with a deadline."""

from poolwatch.backends.nvml.probe import probe_gpus
from poolwatch.backends.nvml.sampler import Sampler
from poolwatch.backends.nvml.worker import DEADLINE, NoLibrary, NvmlError

__all__ = ["DEADLINE", "NoLibrary", "NvmlError", "Sampler", "probe_gpus"]
