"""Cuts a stream of JSON documents into list items as it arrives, so that memory stays flat."""

import re
from collections.abc import Callable, Generator, Iterator

import msgspec
from msgspec import Raw, Struct

from poolwatch.backends.decoding import complaints

LARGEST_OBJECT = 64 * 2**20
_skip = msgspec.json.Decoder(Raw).decode
_SPACE = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb"[^\s,\]}]+(?=[\s,\]}])")
# How the API server starts each item after the first, in a list of a built-in kind.
_NEXT_ITEM = b',{"metadata":{'


class BrokenJson(ValueError):
    pass


class Item(Struct, frozen=True):
    """An element of a document's `items`, or of a top-level array. `head` is the document so far."""

    raw: bytes
    head: dict[str, bytes]


class Document(Struct, frozen=True):
    """A finished top-level value, without its items."""

    fields: dict[str, bytes]
    had_items: bool


_Step = Generator[Item | Document | None, None, None]


class JsonSplitter:
    def __init__(self, largest: int | None = None, take_run: Callable[[bytes], bool] | None = None) -> None:
        """`take_run` is offered what looks like several items, as an array, which saves finding the end of each.

        It must refuse what is not valid JSON, since the cut is a guess. Items that it takes are not yielded.
        """
        self._take_run = take_run
        self._guess_from = 0
        self._largest = largest or LARGEST_OBJECT
        self._buffer = b""
        self._position = 0
        self._consumed = 0
        self._waiting: list[bytes] = []
        self._waiting_size = 0
        self._finished = False
        self._steps = self._documents()

    def feed(self, chunk: bytes) -> Iterator[Item | Document]:
        self._waiting.append(chunk)
        self._waiting_size += len(chunk)
        # Waiting for as much again keeps a huge value in small chunks from being parsed over and over.
        if self._waiting_size >= len(self._buffer) - self._position:
            yield from self._run()

    def finish(self) -> Iterator[Item | Document]:
        self._finished = True
        self._waiting.append(b"\n")
        yield from self._run()

    def _run(self) -> Iterator[Item | Document]:
        self._consumed += self._position
        self._buffer = b"".join((self._buffer[self._position :], *self._waiting))
        self._position, self._waiting, self._waiting_size = 0, [], 0
        for step in self._steps:
            if step is None:
                return
            yield step

    def _more(self) -> Generator[None, None, None]:
        if self._finished:
            raise BrokenJson("it is cut short: the JSON ends in the middle of a value")
        if len(self._buffer) - self._position > self._largest:
            raise BrokenJson(f"one object in it is larger than the limit of {self._largest >> 20} MiB")
        yield None

    def _at_end(self) -> bool:
        spaces = _SPACE.match(self._buffer, self._position)
        assert spaces is not None
        self._position = spaces.end()
        return self._position == len(self._buffer)

    def _peek(self) -> Generator[None, None, bytes]:
        while self._at_end():
            yield from self._more()
        return self._buffer[self._position : self._position + 1]

    def _expect(self, allowed: bytes) -> Generator[None, None, bytes]:
        found = yield from self._peek()
        if found not in allowed:
            raise self._invalid()
        self._position += 1
        return found

    def _invalid(self, error: Exception | None = None) -> BrokenJson:
        cause, offset = complaints.cause_and_offset(error)
        return BrokenJson(f"it is not valid JSON near byte {self._consumed + self._position + offset:,}: {cause}")

    def _value(self) -> Generator[None, None, bytes]:
        first = yield from self._peek()
        if first in b",]}":
            raise self._invalid()
        while (length := self._length(first)) is None:
            yield from self._more()
        self._position += length
        return self._buffer[self._position - length : self._position]

    def _length(self, first: bytes) -> int | None:
        if first not in b'{["':
            scalar = _SCALAR.match(self._buffer, self._position)
            return len(scalar[0]) if scalar else None
        try:
            _skip(memoryview(self._buffer)[self._position :])
        except msgspec.DecodeError as error:
            if (length := complaints.first_value_ends_at(error)) is not None:
                return length
            if complaints.is_cut_short(error):
                return None
            raise self._invalid(error) from None
        except RecursionError:
            raise BrokenJson("it is nested too deeply") from None
        return len(self._buffer) - self._position

    def _documents(self) -> _Step:
        while True:
            while self._at_end():
                if self._finished:
                    return
                yield None
            if (yield from self._expect(b"{[")) == b"[":
                yield from self._items({})
                yield Document({}, had_items=True)
            else:
                yield from self._object()

    def _object(self) -> _Step:
        fields: dict[str, bytes] = {}
        had_items, size = False, 0
        closed = (yield from self._peek()) == b"}"
        self._position += closed
        while not closed:
            if (yield from self._peek()) != b'"':
                raise self._invalid()
            key = (yield from self._value()).strip()[1:-1].decode(errors="replace")
            yield from self._expect(b":")
            if key == "items" and (yield from self._peek()) == b"[":
                self._position += 1
                had_items = True
                yield from self._items(fields)
            else:
                fields[key] = yield from self._value()
                size += len(key) + len(fields[key]) + 100
                if size > self._largest:
                    raise BrokenJson(f"one object in it is larger than the limit of {self._largest >> 20} MiB")
            closed = (yield from self._expect(b",}")) == b"}"
        yield Document(fields, had_items)

    def _items(self, head: dict[str, bytes]) -> _Step:
        closed = (yield from self._peek()) == b"]"
        self._position += closed
        while not closed:
            self._offer_run()
            yield Item((yield from self._value()), head)
            closed = (yield from self._expect(b",]")) == b"]"

    def _offer_run(self) -> None:
        if self._take_run is None or self._consumed + self._position < self._guess_from:
            return
        # One guess for each buffer, so that a refused run costs one more pass at most.
        self._guess_from = self._consumed + len(self._buffer)
        cut = self._buffer.rfind(_NEXT_ITEM, self._position)
        if 0 < cut - self._position <= self._largest and self._buffer.startswith(b"{", self._position):
            if self._take_run(b"".join((b"[", memoryview(self._buffer)[self._position : cut], b"]"))):
                self._position = cut + 1
