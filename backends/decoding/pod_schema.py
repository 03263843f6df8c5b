"""The message classes for pod.proto, whole and without what differs between replicas, and their form in JSON."""

import time
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

from poolwatch.backends.decoding import pod_pb2
from poolwatch.backends.decoding.common import YEAR_9000

_marks: Any = pod_pb2
_INLINE = {
    field.full_name
    for message in pod_pb2.DESCRIPTOR.message_types_by_name.values()
    for field in message.fields
    if field.GetOptions().Extensions[_marks.inline]
}


def _shared_classes(*names: str) -> list[Any]:
    whole = descriptor_pb2.FileDescriptorProto.FromString(pod_pb2.DESCRIPTOR.serialized_pb)
    shared = descriptor_pb2.FileDescriptorProto(name=whole.name, package=whole.package, syntax=whole.syntax)
    for message in whole.message_type:
        shared.message_type.add(
            name=message.name, field=[f for f in message.field if not f.options.Extensions[_marks.own]]
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(shared)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{whole.package}.{name}")) for name in names]


WholeList: Any = pod_pb2.PodList
SharedList, SharedPod = _shared_classes("PodList", "Pod")


def entries(encoded: Any) -> dict[str, str]:
    return {entry.key: entry.value.decode(errors="replace") for entry in map(pod_pb2.Entry.FromString, encoded)}


def plain(message: Any) -> Any:
    """What the API server would have sent as JSON."""
    title = message.DESCRIPTOR.name
    if title == "Time":
        known = 0 < message.seconds < YEAR_9000
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(message.seconds)) if known else ""
    found: dict[str, Any] = {"exitCode": 0} if title == "Terminated" else {}
    for field, value in message.ListFields():
        if isinstance(value, Message):
            value = plain(value)
        elif isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif field.type == field.TYPE_BYTES:
            value = entries(value)
        elif field.message_type and field.message_type.name == "Amount":
            value = {amount.key: amount.value.text for amount in value}
        elif field.is_repeated:
            value = [*map(plain, value)] if field.message_type else [*value]
        found.update(value if field.full_name in _INLINE else {field.json_name: value})
    return found
