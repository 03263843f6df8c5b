"""Copies the fields of a body that have the same name and meaning in the class that the rules use.

The body's fields decide, so a renamed attribute raises here, and nothing is dropped in silence.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

_Made = TypeVar("_Made", bound=Struct)


def stored(body: type[_Made], value: object, /, **converted: object) -> _Made:
    return body(**{name: getattr(value, name) for name in body.__struct_fields__ if name not in converted}, **converted)


def loaded(kind: type[_Made], body: Struct, /, *used: str, **converted: object) -> _Made:
    """`used` names the body's fields that have no attribute of their own, and went into `converted`."""
    fields = asdict(body)
    for name in used:
        del fields[name]
    return kind(**fields | converted)


def each_stored(body: type[_Made], values: Iterable[object]) -> tuple[_Made, ...]:
    return tuple([stored(body, value) for value in values])


def each_loaded(kind: type[_Made], bodies: Iterable[Struct]) -> tuple[_Made, ...]:
    return tuple([kind(**asdict(body)) for body in bodies])


def mirrored(value: object, kind: Any) -> Any:
    """Between a body and a class whose fields agree all the way down. A test holds each such pair to that."""
    return msgspec.convert(value, kind, from_attributes=True)
