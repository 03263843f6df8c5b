"""Kubernetes's protobuf envelope, opened as it arrives so that memory stays flat."""

from contextlib import suppress

from poolwatch.backends.decoding.json_stream import LARGEST_OBJECT

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
_CONTENT, _STATUS_MESSAGE = 2, 3


class BrokenProtobuf(ValueError):
    pass


def _field(data: bytes | bytearray, at: int) -> tuple[int, int, int]:
    """The number, start and end of a field that has a length, as all of these do. IndexError if its head is cut."""
    if data[at] & 0x87 != 2:
        raise BrokenProtobuf("it is not a list")
    length = 0
    for place in range(1, 10):
        length |= (data[at + place] & 0x7F) << 7 * (place - 1)
        if data[at + place] < 0x80:
            return data[at] >> 3, at + place + 1, at + place + 1 + length
    raise BrokenProtobuf("it is not valid protobuf")


class Envelope:
    def __init__(self) -> None:
        self._buffer = bytearray()
        # How much of the content is still to be handed out. None until its start is seen.
        self._left: int | None = None

    def feed(self, chunk: bytes) -> bytes:
        """The fields of the content that have now arrived whole."""
        if self._left == 0:
            return b""
        buffer, whole = self._buffer, 0
        buffer += chunk
        with suppress(IndexError):
            if self._left is None:
                number, start, end = 0, 0, len(MAGIC)
                while number != _CONTENT:
                    number, start, end = _field(buffer, end)
                self._left = end - start
                del buffer[:start]
            while whole < self._left and (end := _field(buffer, whole)[2]) <= len(buffer):
                whole = end
        run = bytes(memoryview(buffer)[:whole])
        del buffer[:whole]
        if self._left:
            self._left -= whole
        if len(buffer) > LARGEST_OBJECT:
            raise BrokenProtobuf(f"one object in it is larger than the limit of {LARGEST_OBJECT >> 20} MiB")
        return run

    def finish(self) -> None:
        if self._left != 0:
            raise BrokenProtobuf("it is cut short")


def readable(body: bytes) -> bytes:
    """An error's body, or if that is a Status in protobuf, its message."""
    if not body.startswith(MAGIC):
        return body
    with suppress(IndexError, BrokenProtobuf):
        end = len(MAGIC)
        for wanted in (_CONTENT, _STATUS_MESSAGE):
            number = 0
            while number != wanted:
                number, start, end = _field(body, end)
            message, end = body[start:end], start
        return message
    return b""
