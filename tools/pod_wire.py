"""Prints backends/decoding/pod_wire.py: the structs that read a pod from JSON, made from pod.proto."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from poolwatch.backends.decoding import pod_pb2

_HEAD = '''"""The structs that read a pod from JSON. Generated from pod.proto by `make stubs`: do not edit."""

from __future__ import annotations

from msgspec import Raw, field

from poolwatch.backends.decoding import common'''


def _json_type(message: Any) -> str | None:
    options = message.GetOptions()
    return options.Extensions[pod_pb2.json_type] if options.HasExtension(pod_pb2.json_type) else None


def _type(field: Any) -> str:
    if field.message_type:
        name = _json_type(field.message_type) or field.message_type.name
    else:
        name = {field.TYPE_BOOL: "bool", field.TYPE_INT32: "int", field.TYPE_INT64: "int"}.get(field.type, "str")
    if field.GetOptions().Extensions[pod_pb2.texts]:
        return "dict[str, common.Scalar]"
    return f"list[{name}]" if field.is_repeated and name != "common.Quantities" else name


def _fields(message: Any) -> Iterator[str]:
    for field in message.fields:
        marks = field.GetOptions().Extensions
        if marks[pod_pb2.inline]:
            yield from _fields(field.message_type)
            continue
        if marks[pod_pb2.needed]:
            yield f"{field.name}: {_type(field)}"
            continue
        kind = "Raw" if marks[pod_pb2.raw] else "common.Scalar" if marks[pod_pb2.scalar] else f"{_type(field)} | None"
        default = "common.ABSENT" if marks[pod_pb2.raw] else "None"
        if field.json_name != re.sub(r"_(.)", lambda match: match[1].upper(), field.name):
            default = f'field(name="{field.json_name}", default={default})'
        yield f"{field.name}: {kind} = {default}"


def source() -> str:
    messages = [each for each in pod_pb2.DESCRIPTOR.message_types_by_name.values() if _json_type(each) is None]
    classes = (
        "\n    ".join([f"class {message.name}(common.Wire):", *([*_fields(message)] or ["pass"])]) for message in messages
    )
    return "\n\n\n".join([_HEAD, *classes]) + "\n"


if __name__ == "__main__":
    sys.stdout.write(source())
