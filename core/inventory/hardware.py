"""What a node publishes, before its pools are named."""

import re
from functools import lru_cache

from msgspec.structs import replace

from poolwatch.core.inventory.outfit import Outfit
from poolwatch.core.inventory.stocks import (
    Stock,
    against_labels,
    label_number,
    plugin_stock,
    plugin_stocks,
    replicas,
    vendor_shown,
)
from poolwatch.core.model.gpus import vendors
from poolwatch.core.model.kube.constraints import Value
from poolwatch.core.model.kube.dra import Device
from poolwatch.core.model.kube.records import Node

_SHAPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_MODEL_LABELS = (
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
)
_NO_MODEL = ("nvidia", "amd", "gpu", "true")
# Distributions' placeholders, and GCE's machines to which any card can be attached.
_SAYS_NOTHING = re.compile(
    r"k3s|k3d|k0s|rke2?|microk8s|kind|minikube|talos|unknown|default|none|n1-.*|custom-.*|vsphere-vm.*", re.I
)


class Clues(Value, frozen=True):
    """All that is known about which product one vendor's cards on a node are."""

    vendor: str
    label: str | None
    sliced_product: str | None
    cloud_model: str | None
    shape: str | None
    fallback: str
    capacity: int
    traits: tuple[str | None, ...] = ()

    @property
    def telling_shape(self) -> str | None:
        return None if self.shape is None or _SAYS_NOTHING.fullmatch(self.shape) else self.shape

    @property
    def own_key(self) -> str:
        return self.label or self.sliced_product or self.cloud_model or self.telling_shape or self.fallback


class Hardware(Value, frozen=True):
    clues: tuple[Clues, ...] = ()
    stocks: tuple[Stock, ...] = ()
    cards: int | None = None
    notes: tuple[str, ...] = ()


@lru_cache(maxsize=256)
def survey(
    outfit: Outfit, devices: tuple[Device, ...], held: frozenset[str], extra: tuple[str, ...], shown: int | None
) -> Hardware:
    """`held` names the resources that pods hold here, which count even when the node has dropped them.

    `shown` is how many cards labels or a profile show, which is 0 if they show some without a number.
    """
    node = outfit.as_node()
    published = {name for name, count in (*node.capacity.items(), *node.allocatable.items()) if count}
    names = sorted(name for name in published | held if vendors.is_plugin_resource(name, extra))
    plugin = plugin_stocks(node, names, held)
    claimed = _device_stocks(devices, held)
    if not plugin and not claimed:
        if shown is None:
            return Hardware()
        plugin = [replace(plugin_stock(node, f"{vendor_shown(node)}/gpu"), suffix="", unit="gpu")]
    stocks, notes = _count_once(plugin, claimed, held)
    if len(stocks) == 1 and stocks[0].unit == "gpu" and stocks[0].vendor == vendors.NVIDIA and not devices:
        stocks = [against_labels(node, stocks[0], shown or 0, notes)]
    by_vendor = {s.vendor: [t for t in stocks if t.vendor == s.vendor] for s in stocks}
    clues = tuple(_clues(node, vendor, own, devices) for vendor, own in by_vendor.items())
    cards = [_cards(node, vendor, own) for vendor, own in by_vendor.items()]
    total = None if None in cards else sum(count or 0 for count in cards)
    advertised = sum(stock.capacity for stock in stocks)
    if total and advertised < total and all(stock.unit == "gpu" for stock in stocks) and advertised:
        notes.append(f"labels count {total} cards, but {advertised} are advertised")
    return Hardware(clues, tuple(stocks), total, tuple(notes))


def _device_stocks(devices: tuple[Device, ...], held: frozenset[str]) -> list[Stock]:
    whole = {device.driver for device in devices if device.form == "gpu"}
    groups: dict[tuple[str, str, str | None, str | None], list[Device]] = {}
    for device in devices:
        # A card that is offered whole and for passthrough is still one card.
        if device.form != "vfio" or device.driver not in whole:
            profile = device.profile if device.form == "partition" else None
            groups.setdefault((device.driver, device.form, profile, device.product), []).append(device)
    for driver in vendors.DRIVERS:
        if vendors.CLASS_RESOURCE + driver in held and not any(key[0] == driver for key in groups):
            groups[driver, "gpu", None, None] = []
    mixed = len({product for *_, product in groups if product}) > 1
    stocks = []
    for (driver, form, profile, product), members in groups.items():
        vendor = vendors.DRIVERS[driver]
        cut = f"/{'mig-' * (vendor == vendors.NVIDIA)}{profile or 'partition'}"
        suffix = "/dra" + {"gpu": "", "vfio": "/vfio", "partition": cut}[form]
        unit = "slice" if form == "partition" else "gpu"
        healthy = sum(device.fault is None for device in members)
        resources = (vendors.class_resource(driver, form),)
        own = _dashed(product) if mixed else None
        stocks.append(Stock(vendor, suffix, unit, resources, len(members), healthy, tuple(members), own))
    return stocks


def _count_once(plugin: list[Stock], claimed: list[Stock], held: frozenset[str]) -> tuple[list[Stock], list[str]]:
    """Where a device plugin and a DRA driver publish the same cards, keep one stock that serves both."""
    notes = []
    for twin in list(claimed):
        same = twin.suffix.removeprefix("/dra")
        stock = next((s for s in plugin if s.vendor == twin.vendor and s.suffix == same), None)
        if stock is None:
            continue
        if not stock.allocatable and held.isdisjoint(stock.resources) and twin.capacity:
            plugin.remove(stock)
            continue
        claimed.remove(twin)
        resources = stock.resources + twin.resources
        plugin[plugin.index(stock)] = Stock(
            stock.vendor, stock.suffix, stock.unit, resources, stock.capacity, stock.allocatable, twin.devices
        )
        notes.append("a device plugin and a DRA driver publish the same cards, which can be given out twice")
    return plugin + claimed, notes


def _dashed(product: str | None) -> str | None:
    return "-".join(product.split()) or None if product else None


def _clues(node: Node, vendor: str, stocks: list[Stock], devices: tuple[Device, ...]) -> Clues:
    labels = node.labels
    products = (device.product for device in devices if vendors.DRIVERS[device.driver] == vendor)
    models = (labels.get(key) for key in _MODEL_LABELS)
    shapes = filter(None, map(labels.get, _SHAPE_LABELS))
    resource = stocks[0].resources[0]
    if resource.startswith(vendors.CLASS_RESOURCE):
        resource = next(driver for driver, owner in vendors.DRIVERS.items() if owner == vendor)
    elif vendor in (vendors.NVIDIA, vendors.AMD):
        resource = f"{vendor}/gpu"
    return Clues(
        vendor=vendor,
        label=labels.get(vendors.product_label(vendor)) or None,
        sliced_product=_dashed(min(filter(None, products), default=None)),
        cloud_model=next((model for model in models if model and model.lower() not in _NO_MODEL), None),
        shape=min(shapes, key=lambda shape: bool(_SAYS_NOTHING.fullmatch(shape)), default=None),
        fallback=resource,
        # The count label still includes the cards that are partitioned or lost.
        capacity=max(node.capacity.get(f"{vendor}/gpu", 0), label_number(node, f"{vendor}/gpu.count")),
        traits=tuple(labels.get(f"{vendor}/gpu.{trait}") for trait in ("memory", "family", "vram", "device-id")),
    )


def _cards(node: Node, vendor: str, stocks: list[Stock]) -> int | None:
    if "-MIG-" in node.labels.get(vendors.product_label(vendor), ""):
        return None  # The count label counts instances here.
    labelled = label_number(node, f"{vendor}/gpu.count")
    whole = sum(stock.capacity for stock in stocks if stock.unit == "gpu")
    if labelled:
        return max(labelled, whole)
    uuids = {device.uuid for stock in stocks if stock.unit == "gpu" for device in stock.devices}
    parents: set[str | None] = set()
    # A DRA driver lists every card, also those that a device plugin offers as shares.
    listed = any(stock.unit == "gpu" and stock.devices for stock in stocks)
    for stock in stocks:
        shares_of_cards = stock.unit == "share" and "mig-" not in stock.suffix
        if shares_of_cards and listed:
            continue
        if shares_of_cards and replicas(node, vendor) > 1:
            whole += stock.capacity // replicas(node, vendor)
        elif stock.unit != "gpu":
            parents |= {device.parent for device in stock.devices} or {None}
    return None if None in parents else (whole + len(parents - uuids)) or None
