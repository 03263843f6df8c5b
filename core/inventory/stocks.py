"""What a node's device plugins offer, held against what its labels show."""

import re
from functools import lru_cache

from msgspec.structs import replace

from poolwatch.core.inventory.outfit import Outfit
from poolwatch.core.model.gpus import vendors
from poolwatch.core.model.gpus.sharing import BY_NAME, MOST_CARDS, SCHEMES
from poolwatch.core.model.kube.constraints import Value
from poolwatch.core.model.kube.dra import Device
from poolwatch.core.model.kube.records import Node

_GKE = "cloud.google.com/gke-"
# Where the cards behind one of these cannot be counted, it is a number of shares.
_SHARING = {scheme.resource for scheme in SCHEMES}
_COUNT_LABELS = ("nvidia.com/gpu.count", _GKE + "accelerator-count")
_PRESENT_LABELS = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")
_CLOUD_LABELS = (_GKE + "accelerator", "k8s.amazonaws.com/accelerator", "kubernetes.azure.com/accelerator")
_KARPENTER = "karpenter.k8s.aws/instance-gpu-"


class Stock(Value, frozen=True):
    """One way of asking for a node's GPUs. Its pool is the vendor's key, or `product`, plus `suffix`."""

    vendor: str
    suffix: str
    unit: str
    resources: tuple[str, ...]
    capacity: int
    allocatable: int
    devices: tuple[Device, ...] = ()
    product: str | None = None
    unexplained: bool = False


def vendor_shown(node: Node) -> str:
    return vendors.AMD if vendors.product_label(vendors.AMD) in node.labels else vendors.NVIDIA


@lru_cache(maxsize=256)
def cards_shown(outfit: Outfit, profiled: int) -> int | None:
    """The cards that a device plugin should offer. 0 stands for some, and None for none."""
    node = outfit.as_node()
    labels = node.labels
    for_machines = labels.get("nvidia.com/gpu.workload.config", "").startswith("vm-")
    if for_machines or labels.get("nvidia.com/gpu.deploy.operands") == "false":
        return None
    if any(n and name.startswith(f"{vendors.NVIDIA}/G") for name, n in node.capacity.items()):
        return None  # Passed through to virtual machines, under the chip's name.
    instances = "-MIG-" in labels.get(vendors.product_label(vendors.NVIDIA), "")
    by_karpenter = [_KARPENTER + "count"] if labels.get(_KARPENTER + "manufacturer") == "nvidia" else []
    count = next(filter(None, (label_number(node, key) for key in (*_COUNT_LABELS, *by_karpenter))), profiled)
    if count and not instances and count <= MOST_CARDS:
        return count
    present = any(labels.get(key) == "true" for key in _PRESENT_LABELS) or vendor_shown(node) == vendors.AMD
    present = present or any(labels.get(key, "").startswith("nvidia") for key in _CLOUD_LABELS)
    return 0 if count or present else None


def against_labels(node: Node, stock: Stock, shown: int, notes: list[str]) -> Stock:
    labelled = label_number(node, f"{vendors.NVIDIA}/gpu.count")
    if labelled and stock.capacity > labelled and not node.scheme:
        notes.append(
            f"labels count {labelled} cards, but {stock.capacity} are advertised, and no known scheme says why"
        )
        if not stock.capacity % labelled:
            allocatable = labelled * stock.allocatable // stock.capacity
            return replace(stock, suffix="/unexplained", capacity=labelled, allocatable=allocatable, unexplained=True)
    if 0 < stock.capacity < shown:
        notes.append(
            f"{'labels count' if labelled else 'its profile has'} {shown} cards, but {stock.capacity} are advertised"
        )
    return replace(stock, capacity=max(stock.capacity, shown))


def plugin_stocks(node: Node, names: list[str], held: frozenset[str]) -> list[Stock]:
    scheme = BY_NAME.get(node.scheme)
    stocks = [
        _shared_stock(node, name) if scheme and name == scheme.resource else plugin_stock(node, name) for name in names
    ]
    neuron = [stock for name in vendors.NEURON for stock in stocks if stock.resources == (name,)]
    if neuron[1:]:
        merged = replace(neuron[0], resources=tuple(stock.resources[0] for stock in neuron))
        stocks = [merged, *(stock for stock in stocks if stock not in neuron)]
    live = [stock for stock in stocks if stock.allocatable]
    return [s for s in stocks if s.allocatable or not held.isdisjoint(s.resources) or not _is_left_over(node, s, live)]


def _is_left_over(node: Node, stock: Stock, live: list[Stock]) -> bool:
    """The kubelet keeps the capacity of a resource that a new layout or a new name has replaced."""
    others = [other for other in live if other.vendor == stock.vendor or node.scheme]
    if not others or node.labels.get("nvidia.com/mig.config.state") == "failed":
        return False
    all_cut = re.fullmatch(r"all-(?!disabled).+", node.labels.get("nvidia.com/mig.config", "")) is not None
    return stock.unit == "slice" or all_cut or bool(node.scheme) or any(other.unit == "share" for other in others)


def shared_device(node: str, card: str) -> str:
    return f"shared/{node}/{card}"


def _shared_stock(node: Node, resource: str) -> Stock:
    offered = node.allocatable.get(resource, not node.allocatable)
    devices = tuple(
        Device(
            shared_device(node.name, card.id),
            node.scheme,
            node.name,
            uuid=None if card.id.isdecimal() else card.id,
            fault=None if card.healthy else f"{node.scheme} reports it unhealthy",
        )
        for card in node.shared_cards
    )
    healthy = sum(card.healthy for card in node.shared_cards) if offered else 0
    suffix = "" if vendors.vendor_of(resource) == vendors.NVIDIA else f"/{resource.partition('/')[2]}"
    return Stock(vendors.NVIDIA, suffix, "gpu", (resource,), len(devices), healthy, devices)


def label_number(node: Node, key: str) -> int:
    value = node.labels.get(key, "")
    return int(value) if value.isascii() and value.isdigit() and len(value) < 10 else 0


def replicas(node: Node, vendor: str) -> int:
    gke = label_number(node, _GKE + "max-shared-clients-per-gpu")
    return label_number(node, f"{vendor}/gpu.replicas") or gke


def unit_of_product(product: str) -> str:
    return "share" if product.endswith("-SHARED") else "slice" if "-MIG-" in product else "gpu"


def plugin_stock(node: Node, resource: str) -> Stock:
    vendor, _, short = resource.partition("/")
    allocatable = node.allocatable.get(resource, node.capacity.get(resource, 0) * (not node.allocatable))
    capacity = max(node.capacity.get(resource, 0), allocatable)
    if short == "gpu":
        suffix, unit = _base_form(node, vendor)
    else:
        sliced = short.startswith("mig-") or re.fullmatch(r"[dtqc]px_nps\d", short)
        shared = short.endswith(".shared") or node.labels.get(f"{resource}.product", "").endswith("-SHARED")
        unit = "share" if shared else "slice" if sliced else "gpu"
        # Intel's plugin can offer each card several times, and a label lists the cards.
        listed = node.labels.get(f"{vendor}/cards", "")
        unit = "share" if resource in _SHARING or (listed and capacity > listed.count(".") + 1) else unit
        suffix = f"/{short}" if vendor in (vendors.NVIDIA, vendors.AMD) else ""
    return Stock(vendor, suffix, unit, (resource,), capacity, allocatable)


def _base_form(node: Node, vendor: str) -> tuple[str, str]:
    """`nvidia.com/gpu` can stand for whole cards, slices or shares, and only labels tell which."""
    unit = unit_of_product(node.labels.get(vendors.product_label(vendor), ""))
    if unit != "gpu":
        return "", unit
    partition = node.labels.get(_GKE + "gpu-partition-size")
    renamed = node.capacity.get(f"{vendor}/gpu.shared")
    shared = _GKE + "gpu-sharing-strategy" in node.labels or (replicas(node, vendor) > 1 and not renamed)
    if partition:
        return (f"/mig-{partition}.shared", "share") if shared else (f"/mig-{partition}", "slice")
    return ("/gpu.shared", "share") if shared else ("", "gpu")
