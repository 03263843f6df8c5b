"""Why a node's idle GPUs cannot be counted as free."""

from collections.abc import Collection, Iterable

from poolwatch.core.model.constraints import Taint
from poolwatch.core.model.outcomes import Fault, FaultKind
from poolwatch.core.model.records import Node, Pod

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
ADMISSION_ERROR = "UnexpectedAdmissionError"
_REJECTIONS_THAT_IMPAIR = 3

_ROUTINE = {
    "nvidia.com/gpu",
    "amd.com/gpu",
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "kubernetes.azure.com/scalesetpriority",
    "kubernetes.azure.com/priority",
    "oci.oraclecloud.com/oke-is-preemptible",
}
_LEAVING = (
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
)
_STARTING = (
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_IMPAIRED = {
    "node.kubernetes.io/not-ready": Fault(FaultKind.NOT_READY),
    "node.kubernetes.io/unreachable": Fault(FaultKind.NOT_READY),
    "node.kubernetes.io/memory-pressure": Fault(FaultKind.PRESSURE, "MemoryPressure"),
    "node.kubernetes.io/disk-pressure": Fault(FaultKind.PRESSURE, "DiskPressure"),
    "node.kubernetes.io/pid-pressure": Fault(FaultKind.PRESSURE, "PIDPressure"),
    "node.kubernetes.io/network-unavailable": Fault(FaultKind.PRESSURE, "NetworkUnavailable"),
    "node.kubernetes.io/out-of-service": Fault(FaultKind.OUT_OF_SERVICE),
}


def _state_shown_by(taint: Taint) -> Fault | None:
    """Taints that describe the node's state are never routine, whoever tolerates them."""
    if taint.key in _LEAVING:
        return Fault(FaultKind.LEAVING, taint.key)
    if taint.key.startswith(_STARTING):
        return Fault(FaultKind.STARTING, taint.key)
    return _IMPAIRED.get(taint.key)


def faults(node: Node, gpu_pods: Iterable[Pod]) -> tuple[Fault, ...]:
    found = [] if node.ready else [Fault(FaultKind.NOT_READY)]
    found += [Fault(FaultKind.PRESSURE, condition) for condition in node.pressures]
    found += filter(None, map(_state_shown_by, node.taints))
    if node.deleting:
        found.append(Fault(FaultKind.LEAVING, "being deleted"))
    if (rejected := _rejections(gpu_pods)) >= _REJECTIONS_THAT_IMPAIR:
        found.append(Fault(FaultKind.REJECTIONS, ADMISSION_ERROR, rejected))
    return tuple(dict.fromkeys(found))


def _rejections(gpu_pods: Iterable[Pod]) -> int:
    # A pod that the kubelet has not looked at yet says nothing about the node either way.
    judged = (pod for pod in gpu_pods if pod.phase != "Pending" or any(c.state for c in pod.containers))
    newest_first = sorted(judged, key=lambda p: (p.placed_at or 0, p.reason == ADMISSION_ERROR), reverse=True)
    admitted = (index for index, pod in enumerate(newest_first) if pod.reason != ADMISSION_ERROR)
    return next(admitted, len(newest_first))


def reserving_taints(node: Node) -> tuple[Taint, ...]:
    """Blocking taints that someone chose to set, which may or may not be routine."""
    return tuple(t for t in node.taints if t.blocks and t.key != CORDON.key and not _state_shown_by(t))


def is_routine(taint: Taint, on_whole_pool: bool, accepted_keys: Collection[str]) -> bool:
    known = taint.key in _ROUTINE or (taint.key, taint.value) == ("sku", "gpu")
    return known or on_whole_pool or taint.key in accepted_keys
