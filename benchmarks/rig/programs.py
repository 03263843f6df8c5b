"""Starts Poolwatch and k9s, each with a private home, and knows when each shows the whole fleet."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig.churn import PROBE_SLOTS
from benchmarks.rig.layout import Layout
from benchmarks.rig.plane import Access
from benchmarks.rig.terminal import Terminal
from tests.support.control_plane import binary


@dataclass(frozen=True)
class Program:
    name: str
    start: Callable[[], Terminal]
    complete: Callable[[str], bool]


def _home(access: Access) -> dict[str, str]:
    home = tempfile.mkdtemp(prefix="home-", dir=access.kubeconfig.parent)
    return {"HOME": home, "TMPDIR": home, "KUBECONFIG": str(access.kubeconfig)}


def poolwatch(access: Access, layout: Layout) -> Program:
    """With its default settings, and so with history on, into a new file."""
    totals = f"{layout.gpus:,} GPUs  {layout.held + PROBE_SLOTS:,} held"

    def complete(text: str) -> bool:
        pools, _, problems = text.partition("NEEDS ATTENTION")
        return totals in pools and "8-GPU JOB" in pools and "…" not in pools and " waited " in problems

    return Program(
        "Poolwatch", lambda: Terminal([Path(sys.executable).with_name("poolwatch")], _home(access)), complete
    )


def k9s(access: Access, layout: Layout) -> Program:
    def start() -> Terminal:
        environment = _home(access)
        Path(environment["HOME"], "config.yaml").write_text("k9s:\n  skipLatestRevCheck: true\n")
        command = [str(binary("k9s")), "--all-namespaces", "--command=pods", "--splashless"]
        return Terminal(command, {**environment, "K9S_CONFIG_DIR": environment["HOME"]})

    title = f"pods(all)[{len(layout.pods) + PROBE_SLOTS}]"
    return Program("k9s", start, lambda text: title in text.lower().replace(",", "") and "Running" in text)
