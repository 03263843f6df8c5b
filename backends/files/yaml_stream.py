"""Cuts YAML into the same items and documents as the JSON splitter, one item in memory at a time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import yaml

from poolwatch.backends.decoding.json_stream import LARGEST_OBJECT, Document, Item
from poolwatch.backends.files import limits
from poolwatch.backends.files.limits import Refused

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# The rough cost of a value beyond its text, in bytes.
_OVERHEAD = 16
_scalars: Any = yaml.SafeLoader("")
# Times and fractions stay text, as JSON has the first, and a quantity may be either.
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int")}
_LONGEST_NUMBER = 18


@lru_cache(maxsize=4096)
def _typed(text: str) -> Any:
    tag = _scalars.resolve(yaml.ScalarNode, text, (True, False))
    try:
        return _scalars.yaml_constructors[tag](_scalars, yaml.ScalarNode(tag, text)) if tag in _TYPED else text
    except ValueError:  # PyYAML takes `0x_` for a number.
        return text


def _plain(text: str) -> Any:
    return _typed(text) if len(text) <= _LONGEST_NUMBER else text


class _Reader:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self.since_event = 0

    def read(self, size: int = 2**16, /) -> bytes:
        if not self._rest:
            self._rest = memoryview(next(filter(None, self._chunks), b""))
        piece, self._rest = self._rest[:size], self._rest[size:]
        self.since_event += len(piece)
        if self.since_event > LARGEST_OBJECT:
            raise _too_large()
        return bytes(piece)


def _too_large() -> Refused:
    return Refused(f"one object in it is larger than the limit of {LARGEST_OBJECT >> 20} MiB")


def split_yaml(chunks: Iterator[bytes]) -> Iterator[Item | Document]:
    try:
        yield from _Splitter(_Reader(chunks)).documents()
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refused(f"it is not valid JSON or YAML{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise Refused("it is not JSON or YAML text") from None


class _Splitter:
    def __init__(self, reader: _Reader) -> None:
        self._reader = reader
        self._events = yaml.parse(reader, Loader=_Loader)
        # Each anchor's value, with its count of values, its size and its depth.
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._written = self._aliased = self._size = self._deepest = 0

    def documents(self) -> Iterator[Item | Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
            elif isinstance(event, yaml.SequenceStartEvent):
                yield from self._items({})
                yield Document({}, had_items=True)
            elif isinstance(event, yaml.MappingStartEvent):
                yield from self._object()
            elif isinstance(event, yaml.ScalarEvent) and _plain(event.value) is not None:
                raise Refused("it holds plain text, not Kubernetes objects; save them with `-o json` or `-o yaml`")

    def _object(self) -> Iterator[Item | Document]:
        fields: dict[str, bytes] = {}
        had_items = False
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, event = str(self._value(event, 1)), next(self._events)
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                had_items = True
                yield from self._items(fields)
            else:
                fields[key] = self._json(event)
        # YAML that is cut anywhere still parses, but kubectl writes a list's kind after its items.
        if had_items and "apiVersion" in fields and not fields.get("kind", b"").endswith(b'List"'):
            raise Refused("it is cut short: no `kind: List` follows its items")
        yield Document(fields, had_items)

    def _items(self, head: dict[str, bytes]) -> Iterator[Item]:
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            yield Item(self._json(event), head)

    def _json(self, event: yaml.Event) -> bytes:
        self._size = self._reader.since_event = 0
        return msgspec.json.encode(self._value(event, 1))

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", depth)
        values, size, deepest = self._written + self._aliased, self._size, self._deepest
        self._written += 1
        self._deepest = depth
        self._grow(_OVERHEAD, depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            self._size += len(value)
            if event.implicit[0]:
                value = _plain(value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(inner := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(inner, depth + 1))
        else:
            value = self._mapping(depth)
        if event.anchor:
            count = self._written + self._aliased - values
            self._anchors[event.anchor] = (value, count, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._value(event, depth + 1), self._value(next(self._events), depth + 1)
            if key == "<<":
                for merged in value if isinstance(value, list) else [value]:
                    mapping = {**merged, **mapping} if isinstance(merged, dict) else mapping
            else:
                mapping[key if isinstance(key, str) else msgspec.json.encode(key).decode()] = value
        return mapping

    def _alias(self, anchor: str, depth: int) -> Any:
        if anchor not in self._anchors:
            raise Refused(f"its YAML alias *{anchor} refers to nothing before it")
        value, count, size, height = self._anchors[anchor]
        self._aliased += count
        if self._aliased > limits.ALIASED_VALUES + 10 * self._written:
            raise Refused(f"its YAML aliases expand past the limit of {limits.ALIASED_VALUES:,} values")
        self._deepest = max(self._deepest, depth + height)
        self._grow(size, depth + height)
        return value

    def _grow(self, size: int, depth: int) -> None:
        self._size += size
        if depth > limits.DEEPEST:
            raise Refused(f"it is nested more deeply than the limit of {limits.DEEPEST} levels")
        if self._size > LARGEST_OBJECT:
            raise _too_large()
