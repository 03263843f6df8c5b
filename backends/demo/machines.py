"""The nodes of the demo's clusters, and the objects that publish their GPUs."""

import hashlib
import uuid
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from poolwatch.core.words import timestamp

Json = dict[str, Any]
GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"
RACK = "topology.kubernetes.io/rack"
DRA_DRIVER = "gpu.nvidia.com"
CORDONED, WITHDRAWN, UNLABELLED = "h100-11", "h100-12", ("h100-13", "h100-14")
LOST_CARD = 7
# One pool is named as a cloud names its nodes.
L4_NODES = tuple(f"ip-10-0-{host}.us-west-2.compute.internal" for host in ("128-17", "128-203", "131-17", "142-96"))


@lru_cache(maxsize=4096)
def stable_uuid(*parts: object) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(repr(parts).encode()).digest()[:16]))


@dataclass(frozen=True, eq=False)
class Model:
    """A kind of node. A card has one seat, or several if it is sliced or shared. With no `resource` it uses DRA."""

    card: str
    shape: str
    cards: int
    cores: int
    memory_gib: int
    card_gib: int
    watts: int
    resource: str | None = GPU
    seats_per_card: int = 1
    nvlinks: int = 0
    pcie_generation: int = 4

    @property
    def product(self) -> str:
        return self.card.replace(" ", "-")

    @property
    def sliced(self) -> bool:
        return "/mig-" in (self.resource or "")

    @property
    def nvidia(self) -> bool:
        return self.card.startswith("NVIDIA")


H100 = Model("NVIDIA H100 80GB HBM3", "gpu-h100-8", 8, 192, 2048, 80, 700, nvlinks=18, pcie_generation=5)
A100 = Model("NVIDIA A100-SXM4-80GB", "gpu-a100-8", 8, 96, 1152, 80, 400, resource=None, nvlinks=12)
A30 = Model("NVIDIA A30", "gpu-a30-4", 4, 64, 512, 24, 165, "nvidia.com/mig-1g.6gb", seats_per_card=4)
L40S = Model("NVIDIA L40S", "gpu-l40s-4", 4, 48, 384, 48, 350)
L4 = Model("NVIDIA L4", "gpu-l4-2", 2, 32, 128, 24, 72, "nvidia.com/gpu.shared", seats_per_card=4)
MI300X = Model("AMD Instinct MI300X", "gpu-mi300x-8", 8, 112, 2048, 192, 750, "amd.com/gpu")


@dataclass(frozen=True, eq=False)
class Machine:
    name: str
    model: Model
    rack: str | None = None

    def card_uuid(self, card: int) -> str:
        return f"GPU-{stable_uuid(self.name, card)}"

    def device_id(self, seat: int) -> str:
        """What a device plugin calls a seat."""
        card, part = divmod(seat, self.model.seats_per_card)
        if self.model.sliced:
            return f"MIG-{stable_uuid(self.name, card, part)}"
        return self.card_uuid(card) + (f"::{part}" if self.model.seats_per_card > 1 else "")


_UNRACKED = (("a100", A100, 4), ("a30", A30, 2), ("l40s", L40S, 4), ("mi300", MI300X, 3))
# The main cluster's.
MACHINES = {
    machine.name: machine
    for machine in (
        *(Machine(f"h100-{n:02}", H100, f"rack-{(n + 3) // 4}") for n in range(1, 15)),
        *(Machine(f"{prefix}-{n:02}", model) for prefix, model, count in _UNRACKED for n in range(1, count + 1)),
        *(Machine(name, L4) for name in L4_NODES),
    )
}
CLOUD_MACHINES = [
    Machine(f"ip-10-2-{64 + n // 8}-{17 + n * 23 % 200}.us-east-2.compute.internal", H100, f"block-{n // 8}")
    for n in range(24)
]
LAB_MACHINES = [*(Machine(f"lab-a100-{n}", A100) for n in (1, 2, 3)), *(Machine(f"lab-l40s-{n}", L40S) for n in (1, 2))]
EVERY_MACHINE = MACHINES | {machine.name: machine for machine in (*CLOUD_MACHINES, *LAB_MACHINES)}


def _labels(machine: Machine) -> dict[str, str]:
    model = machine.model
    labels = {"kubernetes.io/hostname": machine.name, "node.kubernetes.io/instance-type": model.shape}
    if machine.rack:
        labels[RACK] = machine.rack
    if not model.nvidia:
        return labels | {"amd.com/gpu.product-name": model.product}
    if machine.name in UNLABELLED:
        return labels
    replicas = 0 if model.sliced else model.seats_per_card
    facts = {"product": model.product, "count": model.cards, "memory": model.card_gib * 1024, "replicas": replicas}
    return labels | {f"{GPU}.{key}": str(value) for key, value in facts.items()}


def machine_objects(
    machine: Machine, cordoned: bool = False, withdrawn: int = 0, silent_since: float | None = None
) -> list[Json]:
    slices = [] if machine.model.resource else [_slice(machine)]
    return [_node(machine, cordoned, withdrawn, silent_since), *slices]


def _readiness(silent_since: float | None) -> Json:
    if silent_since is None:
        return {"type": "Ready", "status": "True"}
    since = timestamp(silent_since)
    return {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": since}


def _node(machine: Machine, cordoned: bool, withdrawn: int, silent_since: float | None) -> Json:
    model = machine.model
    host = {"cpu": str(model.cores), "memory": f"{model.memory_gib}Gi", "pods": "110"}
    seats = model.cards * model.seats_per_card
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": machine.name, "uid": stable_uuid(machine.name), "labels": _labels(machine)},
        "spec": {"unschedulable": cordoned},
        "status": {
            "capacity": host | ({model.resource: str(seats)} if model.resource else {}),
            "allocatable": host | ({model.resource: str(seats - withdrawn)} if model.resource else {}),
            "conditions": [_readiness(silent_since)],
        },
    }


def _slice(machine: Machine) -> Json:
    def device(card: int) -> Json:
        facts = {"type": "gpu", "uuid": machine.card_uuid(card), "productName": machine.model.card}
        return {"name": f"gpu-{card}", "attributes": {key: {"string": value} for key, value in facts.items()}}

    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{machine.name}-{DRA_DRIVER}"},
        "spec": {
            "driver": DRA_DRIVER,
            "nodeName": machine.name,
            "pool": {"name": machine.name, "generation": 1, "resourceSliceCount": 1},
            "devices": [device(card) for card in range(machine.model.cards)],
        },
    }
