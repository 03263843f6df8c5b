"""Compares the console on many small clusters with the console on one cluster as large as them all.

    python -m benchmarks.clusters [--clusters N] [--nodes N] [--idle SECONDS] [--keep FOLDER]

Each cluster is a real etcd and API server. Needs Linux and about 10 GB, and exits with 1 if a ratio misses its limit.
"""

import argparse
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import measures
from benchmarks.rig.layout import lay_out
from benchmarks.rig.plane import Access, Etcd, FilledPlane
from benchmarks.rig.terminal import Terminal
from tests.support.installed import POOLWATCH

_PODS_A_NODE = 15
_LIMIT = 1.5
_LONGEST_LOAD, _SETTLING = 600, 20


def _make_distinct(access: Access) -> None:
    """A cluster is known by the UID of kube-system, which copies of one layout share."""
    metadata = {"name": "kube-system", "uid": str(uuid.uuid4())}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}}
    Etcd(access.etcd_url).write([("/registry/namespaces/kube-system", namespace)])


def _kubeconfig(folder: Path, planes: Sequence[Access]) -> Path:
    named = {f"cluster-{number}": access for number, access in enumerate(planes)}
    config = {
        "current-context": "cluster-0",
        "clusters": [
            {"name": name, "cluster": {"server": access.url, "certificate-authority": str(access.ca_file)}}
            for name, access in named.items()
        ],
        "users": [{"name": name, "user": {"token": access.token}} for name, access in named.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in named],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def _measure(clusters: int, nodes: int, arguments: argparse.Namespace) -> tuple[float, float]:
    """Peak megabytes, and the share of a core when idle."""
    layout = lay_out(nodes, nodes * _PODS_A_NODE)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolwatch-bench-")))
        planes = [stack.enter_context(FilledPlane(home / str(n), layout, arguments.keep)) for n in range(clusters)]
        for plane in planes:
            _make_distinct(plane.access)
        kubeconfig = _kubeconfig(home, [plane.access for plane in planes])
        command = [str(POOLWATCH), f"--kubeconfig={kubeconfig}", *["--contexts=all"] * (clusters > 1)]
        terminal = stack.enter_context(Terminal(command, {"HOME": str(home), "PATH": os.environ["PATH"]}))
        totals = f"{layout.gpus * clusters:,} GPUs  {layout.held * clusters:,} held"
        shown = terminal.wait_for(lambda text: totals in text and "NEEDS ATTENTION" in text, _LONGEST_LOAD)
        terminal.listen(_SETTLING)
        share, peak = measures.idle(terminal, arguments.idle).cpu_share, terminal.megabytes("VmHWM")
    figures = f"all counted in {shown - terminal.started:.1f} s; {peak:,.0f} MB; {share:.2%} of a core when idle"
    print(f"{clusters} of {nodes:,} nodes: {figures}  [load {os.getloadavg()[0]:.1f}]", flush=True)
    return peak, share


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flag = parser.add_argument
    flag("--clusters", type=int, default=10, help="how many (default: 10)")
    flag("--nodes", type=int, default=200, help="in each (default: 200)")
    flag("--idle", type=float, default=180, metavar="SECONDS", help="the idle spell (default: 180)")
    flag("--keep", type=Path, metavar="FOLDER", help="keep the filled etcd data here, and reuse it")
    arguments = parser.parse_args()
    if arguments.clusters < 2 or arguments.nodes < 100 or arguments.idle <= 0:
        parser.error("it takes at least two clusters, 100 nodes and some idle time")
    many = _measure(arguments.clusters, arguments.nodes, arguments)
    one = _measure(1, arguments.clusters * arguments.nodes, arguments)
    ratios = {"Peak memory": many[0] / one[0], "Idle CPU": many[1] / one[1]}
    for subject, ratio in ratios.items():
        print(f"{subject}: {ratio:.2f} times, {'within' if ratio <= _LIMIT else 'MISSES'} the limit of {_LIMIT}")
    return 0 if max(ratios.values()) <= _LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
