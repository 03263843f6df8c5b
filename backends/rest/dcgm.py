"""Telemetry and pod bindings from a dcgm-exporter that is already running."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote

from poolwatch.backends.kube.errors import ApiError, KubeError
from poolwatch.core.model.telemetry import Binding, NodeReport, Reading, track, xid_faults

if TYPE_CHECKING:
    from poolwatch.backends.kube.api import Api

SOURCE = "dcgm-exporter"

_EXPORTER_NAMES = {"nvidia-dcgm-exporter", "dcgm-exporter", "gke-managed-dcgm-exporter"}
# Prometheus adds the first spelling when it puts the exporter's own pod in `pod`.
_POD_LABELS = (("exported_namespace", "exported_pod"), ("namespace", "pod"), ("pod_namespace", "pod_name"))
_FAULT_COUNTERS = {
    "DEV_ECC_DBE_VOL_TOTAL": "uncorrected ECC errors",
    "DEV_ROW_REMAP_FAILURE": "row remap failed",
}
_PREFIX = "DCGM_FI_"
# DCGM writes "no value" as a number near the top of its type. This is the lowest of them.
_BLANK = 0x7FFFFFF0
_MIB = 1 << 20
_WHOLE_CARD = ""
_DEADLINE = 10.0


@dataclass
class _Card:
    """Metric values by MIG instance. Rows that differ only in their pod collapse into one."""

    labels: Mapping[str, str]
    parts: dict[str, dict[str, float]] = field(default_factory=dict)

    def values(self, metric: str) -> list[float]:
        return [part[metric] for part in self.parts.values() if metric in part]

    def highest(self, metric: str) -> float | None:
        return max(self.values(metric), default=None)

    def memory(self, metric: str) -> int | None:
        if (whole := self.parts.get(_WHOLE_CARD, {}).get(metric)) is not None:
            return round(whole * _MIB)
        return round(sum(values) * _MIB) if (values := self.values(metric)) else None


def is_exporter(labels: Mapping[str, str]) -> bool:
    """Whether a pod with these labels is a dcgm-exporter."""
    return labels.get("app") in _EXPORTER_NAMES or labels.get("app.kubernetes.io/name") in _EXPORTER_NAMES


def parse_metrics(text: str, node: str, at: float) -> tuple[NodeReport, tuple[Reading, ...]]:
    """One reading per physical card. A pod on a MIG instance is bound to the card that holds the instance."""
    cards: dict[str, _Card] = {}
    held: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for metric, labels, value in _samples(text):
        uuid = _uuid(labels)
        if not (key := uuid or labels.get("gpu")):
            continue
        part = cards.setdefault(key, _Card(labels)).parts.setdefault(labels.get("GPU_I_ID", _WHOLE_CARD), {})
        if 0 <= value < _BLANK:
            part[metric] = value
        if uuid and (holder := _holder(labels)):
            held[holder].add(uuid)
    readings = sorted(
        (_reading(card, at) for card in cards.values()), key=lambda each: (each.index is None, each.index)
    )
    bindings = tuple(
        Binding(namespace=namespace, pod=pod, devices=tuple(sorted(uuids)), seen_at=at)
        for (namespace, pod), uuids in sorted(held.items())
    )
    report = NodeReport(node=node, source=SOURCE, reported_at=at, bindings=bindings, cards=track((), readings))
    return report, tuple(readings)


async def scrape(
    api: "Api", namespace: str, pod: str, node: str, at: float, port: int = 9400
) -> tuple[NodeReport, tuple[Reading, ...]]:
    """Reads one exporter through the API server's pod proxy."""
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}:{port}/proxy/metrics"
    try:
        body = await api.get(path, None, _DEADLINE)
    except ApiError as error:
        cause = f"you need get on pods/proxy in {namespace}" if error.status == 403 else error
        raise ApiError(error.status, f"cannot read dcgm-exporter on {node}: {cause}", error.retry_after) from None
    report, readings = parse_metrics(body.decode(errors="replace"), node, at)
    if not readings:
        raise KubeError(f"dcgm-exporter on {node} reports no GPU: see `kubectl -n {namespace} logs {pod}`")
    return report, readings


def _samples(text: str) -> Iterator[tuple[str, Mapping[str, str], float]]:
    # Imported here because `is_exporter` is needed at start-up, and the parser is not.
    from prometheus_client.parser import text_string_to_metric_families

    # Line by line, because the parser gives up at the first malformed one.
    for line in text.split("\n"):
        if line.startswith(_PREFIX):
            try:
                sample = next(iter(text_string_to_metric_families(line))).samples[0]
                yield sample.name.removeprefix(_PREFIX), sample.labels, float(sample.value)
            except (ValueError, IndexError, OverflowError, StopIteration):
                continue


def _uuid(labels: Mapping[str, str]) -> str | None:
    return labels.get("UUID") or labels.get("uuid") or None


def _holder(labels: Mapping[str, str]) -> tuple[str, str] | None:
    for namespace_label, pod_label in _POD_LABELS:
        namespace, pod = labels.get(namespace_label), labels.get(pod_label)
        if namespace and pod and SOURCE not in pod:
            return namespace, pod
    return None


def _reading(card: _Card, at: float) -> Reading:
    used, free = card.memory("DEV_FB_USED"), card.memory("DEV_FB_FREE")
    total = None if used is None or free is None else used + free + (card.memory("DEV_FB_RESERVED") or 0)
    index = card.labels.get("gpu", "")
    return Reading(
        at=at,
        uuid=_uuid(card.labels),
        index=int(index) if index.isdecimal() and len(index) < 6 else None,
        model=card.labels.get("modelName") or None,
        utilisation=_utilisation(card),
        # A card that shares the host's memory reports zeros.
        memory_used_bytes=None if total == 0 else used,
        memory_total_bytes=total or None,
        temperature=card.highest("DEV_GPU_TEMP"),
        power_watts=card.highest("DEV_POWER_USAGE"),
        fan_percent=card.highest("DEV_FAN_SPEED"),
        faults=(
            *xid_faults(map(int, card.values("DEV_XID_ERRORS"))),
            *(fault for metric, fault in _FAULT_COUNTERS.items() if card.highest(metric)),
        ),
    )


def _utilisation(card: _Card) -> float | None:
    """Under MIG the plain gauge is missing or stuck at 0, so the busiest instance stands for the card."""
    if set(card.parts) == {_WHOLE_CARD} and (percent := card.highest("DEV_GPU_UTIL")) is not None:
        return percent
    ratio = card.highest("PROF_GR_ENGINE_ACTIVE")
    return None if ratio is None else ratio * 100
