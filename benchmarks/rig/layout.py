"""Who runs where in the benchmark's fleet. The same sizes always give the same fleet."""

import itertools
import random
import string
from collections.abc import Iterator
from dataclasses import dataclass, field

GPUS_PER_NODE = 8
# Product, instance type and share of the nodes. In the first two pools no node is wholly free.
POOLS = (
    ("NVIDIA-H100-80GB-HBM3", "p5.48xlarge", 45),
    ("NVIDIA-A100-SXM4-80GB", "p4de.24xlarge", 18),
    ("NVIDIA-H200", "p5e.48xlarge", 12),
    ("NVIDIA-A100-SXM4-40GB", "p4d.24xlarge", 8),
    ("NVIDIA-L40S", "g6e.48xlarge", 7),
    ("NVIDIA-B200", "p6-b200.48xlarge", 5),
    ("NVIDIA-L4", "g6.48xlarge", 5),
)
# Churn leaves this pool alone, so that a change in it can be recognised on the screen. Its nodes sort first.
PROBE_POOL, PROBE_NODES = "NVIDIA-A10G", 4
_DAEMONS = ("kube-proxy", "cni-agent", "nvidia-device-plugin", "node-exporter", "log-shipper")
_TEAMS = ("search", "vision", "speech", "ranking", "ads", "research", "agents", "safety", "video", "platform")
_MODELS = ("embed", "rerank", "chat", "ocr", "asr", "diffusion", "reward", "translate", "caption", "guard")
_SERVICES = ("api", "gateway", "cache", "indexer", "loader", "queue", "web", "features", "router", "etl")


@dataclass(frozen=True, eq=False)
class Workload:
    kind: str
    namespace: str
    name: str
    revision: str
    age: int
    gpus: int = 0
    product: str | None = None
    cpu: int = 250
    memory: int = 512
    sidecar: bool = False
    settings: int = 4
    pinned: bool = False


@dataclass(frozen=True)
class Node:
    name: str
    number: int
    product: str
    instance: str
    labelled: bool = True
    cordoned: bool = False
    ready: bool = True


@dataclass(frozen=True)
class Pod:
    """`state` is pending, starting, running, unready, crashing, terminating or succeeded."""

    workload: Workload
    name: str
    node: Node | None
    state: str = "running"
    age: int = 0
    first_gpu: int = 0
    rank: int = 0


@dataclass
class Layout:
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)

    @property
    def gpus(self) -> int:
        return GPUS_PER_NODE * len(self.nodes)

    @property
    def held(self) -> int:
        return sum(pod.workload.gpus for pod in self.pods if pod.node and pod.state != "succeeded")


def suffix(chance: random.Random, length: int = 5) -> str:
    return "".join(chance.choices(string.ascii_lowercase + string.digits, k=length))


class _Planner:
    def __init__(self, nodes: int) -> None:
        self.layout = Layout()
        self._chance = random.Random(nodes)
        self._serial = itertools.count(1)
        self._namespaces = [f"{_TEAMS[n % 10]}-{n // 10 + 1}" for n in range(max(10, nodes // 16))]

    def _workload(self, kind: str, gpus: int = 0, product: str | None = None) -> Workload:
        pick = self._chance.choice
        stem = f"{pick(_MODELS)}-{'train' if kind == 'Job' else 'serve'}" if gpus else pick(_SERVICES)
        return Workload(
            kind,
            pick(self._namespaces),
            f"{stem}-{next(self._serial)}",
            suffix(self._chance, 10),
            self._chance.randrange(3600, 86400 * (2 if kind == "Job" else 30)),
            gpus,
            product,
            cpu=gpus * pick((4000, 6000, 8000, 12000, 16000)) or pick((50, 100, 250, 500, 1000, 2000)),
            memory=gpus * 1024 * pick((32, 48, 64, 96, 128)) or pick((128, 256, 512, 1024, 2048, 4096)),
            sidecar=self._chance.random() < 0.25,
            settings=self._chance.randrange(2, 10),
            pinned=bool(gpus) and self._chance.random() < 0.1,
        )

    def _add(self, workload: Workload, node: Node | None, state: str = "", first_gpu: int = 0, rank: int = 0) -> None:
        middle = {"Deployment": f"-{workload.revision}", "Job": f"-{rank}"}.get(workload.kind, "")
        name = f"{workload.name}{middle}-{suffix(self._chance)}"
        state = state or ("crashing" if self._chance.random() < 0.004 else "running")
        age = self._chance.randrange(60, workload.age if node else 3600)
        self.layout.pods.append(Pod(workload, name, node, state, age, first_gpu, rank))

    def _replicas(self, kind: str, gpus: int = 0, product: str | None = None) -> Iterator[tuple[Workload, int]]:
        while True:
            workload = self._workload(kind, gpus, product)
            sizes = (1, 1, 2, 4, 4, 8, 16) if kind == "Job" else (1, 2, 2, 3, 3, 4, 6, 8, 12, 24, 48)
            yield from ((workload, rank) for rank in range(self._chance.choice(sizes)))

    def add_nodes(self, count: int) -> None:
        chance, nodes = self._chance, self.layout.nodes
        nodes += [Node(f"a10g-{n}", n, PROBE_POOL, "g5.48xlarge") for n in range(PROBE_NODES)]
        for number in range(PROBE_NODES, count):
            product, instance, _ = chance.choices(POOLS, [share for *_, share in POOLS])[0]
            name = f"ip-10-{number // 250}-{number % 250}-{chance.randrange(4, 250)}.ec2.internal"
            labelled, cordoned, ready = chance.random() > 0.01, chance.random() < 0.01, chance.random() > 0.004
            nodes.append(Node(name, number, product, instance, labelled, cordoned, ready))

    def add_daemons(self) -> None:
        for name in _DAEMONS:
            workload = Workload("DaemonSet", "kube-system", name, suffix(self._chance, 10), 60 * 86400, cpu=100)
            for node in self.layout.nodes:
                self._add(workload, node)

    def add_holders(self) -> None:
        """Replicas land far apart, as they do when a fleet has run for a while."""
        chance = self._chance
        streams: dict[tuple[str, int, str | None], Iterator[tuple[Workload, int]]] = {}
        for node in chance.sample(self.layout.nodes[PROBE_NODES:], len(self.layout.nodes) - PROBE_NODES):
            crowded = node.product in (POOLS[0][0], POOLS[1][0])
            wanted, used = chance.choice((8, 8, 8, 8, 8, 7, 7, 6, 5, 4, 3, 2 if crowded else 0)), 0
            while used < wanted:
                gpus = chance.choice([n for n in (1, 1, 1, 1, 2, 2, 4, 8) if n <= wanted - used])
                kind = "Job" if chance.random() < (0.8 if gpus == 8 else 0.15) else "Deployment"
                sort = (kind, gpus, node.product if node.labelled and chance.random() < 0.8 else None)
                workload, rank = next(streams.setdefault(sort, self._replicas(*sort)))
                self._add(workload, node, first_gpu=used, rank=rank)
                used += gpus

    def add_pending(self, count: int) -> None:
        while count > 0:
            kind, gpus = self._chance.choice(("Job", "Deployment")), self._chance.choice((8, 8, 8, 8, 7, 4, 16))
            workload = self._workload(kind, gpus, self._chance.choice(POOLS[:2])[0])
            for rank in range(min(count, self._chance.choice((1, 1, 2, 4, 8)))):
                self._add(workload, None, "pending", rank=rank)
                count -= 1

    def add_others(self, count: int) -> None:
        services, batches = self._replicas("Deployment"), self._replicas("Job")
        for _ in range(count):
            done = self._chance.random() < 0.06
            workload, rank = next(batches if done else services)
            self._add(workload, self._chance.choice(self.layout.nodes), "succeeded" if done else "", rank=rank)


def lay_out(nodes: int, pods: int) -> Layout:
    planner = _Planner(nodes)
    planner.add_nodes(nodes)
    planner.add_daemons()
    planner.add_holders()
    planner.add_pending(nodes // 10)
    if len(planner.layout.pods) > pods:
        raise ValueError(f"{nodes:,} nodes need at least {len(planner.layout.pods):,} pods")
    planner.add_others(pods - len(planner.layout.pods))
    return planner.layout
