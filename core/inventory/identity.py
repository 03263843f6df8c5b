"""Which cards a device-plugin pod holds, from whatever says so."""

from collections.abc import Sequence

from poolwatch.core.model.cluster import Cluster
from poolwatch.core.model.fleet import Placement
from poolwatch.core.model.records import Pod
from poolwatch.core.model.telemetry import NodeReport
from poolwatch.core.model.vendors import card_id

# The UUIDs, and their source.
Identity = tuple[tuple[str, ...], str | None]


def reports_on(cluster: Cluster, node: str) -> list[NodeReport]:
    """The agent's before the exporter's."""
    found = (cluster.reports.get(("", node)), cluster.scrapes.get(("", node)))
    return [record.report for record in found if record]


def report_on(cluster: Cluster, node: str) -> NodeReport | None:
    """What is known of the node's cards."""
    return next(iter(reports_on(cluster, node)), None)


def identity(pod: Pod, resource: str, reports: Sequence[NodeReport], before: Placement | None) -> Identity:
    if ids := [device.id for device in pod.devices if device.resource == resource]:
        return tuple(dict.fromkeys(map(card_id, ids))), "pod-status"
    for report in reports:
        ids = [
            device
            for binding in report.bindings
            if (binding.namespace, binding.pod) == pod.key and binding.resource in (None, resource)
            # Names are reused, and a binding from before this pod is about its predecessor.
            if binding.seen_at is None or binding.seen_at >= (pod.created_at or 0)
            for device in binding.devices
        ]
        if ids:
            return tuple(dict.fromkeys(map(card_id, ids))), report.source
    # A pod's devices never change, so what was learned stays true when its source falls silent.
    return (before.gpus, before.identity_source) if before else ((), None)
