"""Pods from protobuf, which an API server sends at about twice the speed of JSON.

What replicas share goes through the JSON decoder once, and each then fills in what is its own.
"""

import re
import sys
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from poolwatch.backends.decoding import common, pod_pb2, pods
from poolwatch.backends.decoding.kinds import POD, MalformedObject
from poolwatch.backends.decoding.pod_schema import EncodedList, OwnList, SharedList, plain
from poolwatch.core.model.kube.cluster import is_daemon
from poolwatch.core.model.kube.records import Owner, Pod

# An encoded entry starts with its key's tag and length.
_is_kept = re.compile(b"|".join(re.escape(bytes((10, len(key))) + key.encode()) for key in pods.KEPT_ANNOTATIONS)).match


class _Template(NamedTuple):
    pod: Pod
    # Which conditions give the times.
    scheduled: int | None
    readiness: int | None
    has_devices: bool
    asks_for_devices: bool


def decode_run(run: bytearray) -> tuple[list[Pod | bytes], dict[str, str] | None]:
    """Whole fields of a PodList, as its pods and perhaps its metadata. An unusual pod comes as JSON."""
    shared, whole = SharedList.FromString(run), cache(lambda: EncodedList.FromString(run).items)
    shared.DiscardUnknownFields()
    parts = EncodedList.FromString(shared.SerializeToString())
    # Variables are not in a template, and this one can show GPUs to a pod that asks for none.
    names_devices = pods.VISIBLE_DEVICES in run
    found: list[Pod | bytes] = []
    for item, common_part in zip(OwnList.FromString(run).items[:], parts.items[:], strict=True):
        metadata, node = item.metadata, item.spec.node_name
        if (template := _template(common_part, bool(node))) and (name := metadata.name):
            pod = _filled(template, name, node, metadata, item.status)
            may_see = names_devices and not template.asks_for_devices and not is_daemon(pod.owner)
            if not may_see or pods.VISIBLE_DEVICES not in whole()[len(found)]:
                found.append(pod)
                continue
        found.append(msgspec.json.encode(plain("Pod", whole()[len(found)])))
    return found, plain("ListMeta", parts.metadata) if parts.HasField("metadata") else None


@lru_cache(maxsize=4096)
def _template(encoded: bytes, bound: bool) -> _Template | None:
    body = plain("Pod", encoded)
    body |= {"metadata": {"name": "template"}, "spec": body.get("spec", {}) | {"nodeName": "any" if bound else None}}
    text = msgspec.json.encode(body)
    try:
        pod = POD.decode(text)
    except MalformedObject:
        return None
    assert isinstance(pod, Pod)
    # These depend on the pod's name, or the nodes that it names.
    if b'"ephemeral"' in text or (pod.need.constraints.affinity and b'"matchFields"' in text):
        return None
    scheduled = readiness = None
    for index, condition in enumerate(body.get("status", {}).get("conditions", ())):
        if condition.get("type") == "Ready":
            readiness = index
        elif condition.get("type") == "PodScheduled" and condition.get("status") == "True":
            scheduled = index
    asks_for_devices = any("/" in name for name, _ in pod.need.requests)
    return _Template(pod, scheduled, readiness, b'"allocatedResourcesStatus"' in text, asks_for_devices)


def _filled(template: _Template, name: str, node: str, metadata: Any, status: Any) -> Pod:
    pod, scheduled, readiness, has_devices, _ = template
    namespace, created_at = sys.intern(metadata.namespace or "default"), _moment(metadata.creation_timestamp)
    scheduled_at = None if scheduled is None else _moment(status.conditions[scheduled].last_transition_time)
    # Slices, since iterating over a repeated field ends with an exception, which is slow.
    kept = [*filter(_is_kept, metadata.annotations[:])]
    finished, started_at = pod.finished, _moment(status.start_time)
    terminating = metadata.HasField("deletion_timestamp")
    statuses = status.init_container_statuses[:] + status.container_statuses[:] if has_devices or finished else []
    ends = [_moment(each.state.terminated.finished_at) for each in statuses] if finished else None
    return replace(
        pod,
        name=name,
        namespace=namespace,
        uid=metadata.uid or f"{namespace}/{name}",
        created_at=created_at,
        labels=_texts(*metadata.labels[:]),
        annotations=_texts(*kept) | pod.annotations if kept else pod.annotations,
        owner=_controller(*metadata.owner_references[:]),
        node=sys.intern(node) if node else None,
        terminating=terminating,
        deleted_at=_moment(metadata.deletion_timestamp) if terminating else None,
        devices=pods.devices(statuses) if has_devices else (),
        ip=status.pod_ip or None,
        placed_at=(scheduled_at or started_at or created_at) if node else None,
        started_at=started_at,
        readiness_at=None if readiness is None else _moment(status.conditions[readiness].last_transition_time),
        finished_at=max(filter(None, ends), default=None) if ends else None,
    )


@lru_cache(maxsize=2048)
def _controller(*encoded: bytes) -> Owner | None:
    references: list[Any] = [*map(pod_pb2.Owner.FromString, encoded)]
    return common.controller(references)


@lru_cache(maxsize=2048)
def _texts(*encoded: bytes) -> dict[str, str]:
    return dict(map(_entry, encoded))


@lru_cache(maxsize=2048)
def _entry(encoded: bytes) -> tuple[str, str]:
    entry = pod_pb2.Entry.FromString(encoded)
    return sys.intern(entry.key), sys.intern(entry.value.decode(errors="replace"))


def _moment(time: Any) -> float | None:
    return float(seconds) if 0 < (seconds := time.seconds) < common.YEAR_9000 else None
