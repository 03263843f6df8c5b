"""The message classes for pod.proto, in parts, and their form in JSON."""

import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from poolwatch.backends.decoding import pod_pb2
from poolwatch.backends.decoding.common import YEAR_9000

_marks: Any = pod_pb2
_Test = Callable[[str, Any], bool]


def _schema(kept: _Test, encoded: _Test) -> Callable[[str], Any]:
    """Gives classes by name. Both tests take a message's name and one of its fields. `encoded` ones stay bytes."""
    whole = descriptor_pb2.FileDescriptorProto.FromString(pod_pb2.DESCRIPTOR.serialized_pb)
    part = descriptor_pb2.FileDescriptorProto(name=whole.name, package=whole.package, syntax=whole.syntax)
    for message in whole.message_type:
        added = part.message_type.add(name=message.name, field=[f for f in message.field if kept(message.name, f)])
        for field in added.field:
            if field.proto3_optional:
                field.oneof_index = len(added.oneof_decl)
                added.oneof_decl.add(name=f"_{field.name}")
            if field.type == field.TYPE_MESSAGE and encoded(message.name, field):
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
                # An empty message still differs from none.
                if field.label != field.LABEL_REPEATED:
                    field.proto3_optional, field.oneof_index = True, len(added.oneof_decl)
                    added.oneof_decl.add(name=f"_{field.name}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(part)
    return cache(lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{whole.package}.{name}")))


def _is_own(_message: str, field: Any) -> bool:
    return bool(field.options.Extensions[_marks.own])


def _is_alike(_message: str, field: Any) -> bool:
    """Whether replicas have it byte for byte the same, so that it need not be opened. An affinity may name a node."""
    return bool(field.options.Extensions[_marks.raw]) and field.name != "affinity"


_shallow = _schema(lambda *_: True, lambda *_: True)
EncodedList = _shallow("PodList")
SharedList = _schema(lambda *field: not _is_own(*field), _is_alike)("PodList")
# Most of a pod is its spec, of which a replica has next to nothing to itself.
OwnList = _schema(
    lambda message, field: _is_own(message, field) or not (message == "Spec" or _is_alike(message, field)),
    lambda _, field: field.name == "owner_references",
)("PodList")


def plain(kind: str, encoded: bytes) -> dict[str, Any]:
    """What the API server would have sent as JSON. Its parts are shared, and must not be changed."""
    found: dict[str, Any] = {}
    forms = _forms(kind)
    for field, value in _shallow(kind).FromString(encoded).ListFields():
        name, convert = forms[field]
        if name is None:
            found.update(convert(value))
        else:
            found[name] = convert(value)
    return found


# Pods that differ as a whole still have most of their parts in common.
_part = lru_cache(maxsize=1024)(plain)


@cache
def _forms(kind: str) -> dict[Any, tuple[str | None, Callable[[Any], Any]]]:
    """Each field's name in JSON, which is None if its fields stand in the parent, and what converts its value."""
    shallow = _shallow(kind).DESCRIPTOR.fields_by_name
    return {
        shallow[field.name]: (
            None if field.GetOptions().Extensions[_marks.inline] else field.json_name,
            _converter(field),
        )
        for field in pod_pb2.DESCRIPTOR.message_types_by_name[kind].fields
    }


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.type == field.TYPE_BYTES:
        return _entries if field.is_repeated else lambda value: value.decode(errors="replace")
    match kind := field.message_type and field.message_type.name:
        case None:
            return list if field.is_repeated else lambda value: value
        case "Time":
            return _time
        case "Terminated":
            return lambda value: {"exitCode": 0} | plain(kind, value)
        case "Amount":
            return lambda value: {each.key: each.value.text for each in map(pod_pb2.Amount.FromString, value[:])}
    convert = partial(_part, kind)
    return (lambda value: [*map(convert, value[:])]) if field.is_repeated else convert


def _entries(encoded: Any) -> dict[str, str]:
    return {entry.key: entry.value.decode(errors="replace") for entry in map(pod_pb2.Entry.FromString, encoded[:])}


def _time(encoded: bytes) -> str:
    seconds = pod_pb2.Time.FromString(encoded).seconds
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)) if 0 < seconds < YEAR_9000 else ""
