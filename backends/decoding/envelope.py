"""Kubernetes's protobuf envelope, opened as it arrives so that memory stays flat."""

from contextlib import suppress

from poolwatch.backends.decoding.json_stream import LARGEST_OBJECT

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
_CONTENT, _STATUS_MESSAGE = 2, 3
_SHIFTS = tuple(range(0, 63, 7))


class BrokenProtobuf(ValueError):
    pass


def _field(data: bytes | bytearray, at: int) -> tuple[int, int, int]:
    """The number, start and end of a field that has a length, as all of these do. IndexError if its head is cut."""
    if data[at] & 0x87 != 2:
        raise BrokenProtobuf("it is not a list")
    length, start = 0, at + 1
    for shift in _SHIFTS:
        byte, start = data[start], start + 1
        length |= (byte & 0x7F) << shift
        if byte < 0x80:
            return data[at] >> 3, start, start + length
    raise BrokenProtobuf("it is not valid protobuf")


class Envelope:
    def __init__(self) -> None:
        self._buffer = bytearray()
        # How much of the content is still to be handed out. None until its start is seen.
        self._left: int | None = None

    def feed(self, chunk: bytes) -> bytearray:
        """The fields of the content that have now arrived whole."""
        if self._left == 0:
            return bytearray()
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
        if len(buffer) - whole > LARGEST_OBJECT:
            raise BrokenProtobuf(f"one object in it is larger than the limit of {LARGEST_OBJECT >> 20} MiB")
        if not (whole and self._left):
            return bytearray()
        self._buffer, self._left = buffer[whole:], self._left - whole
        del buffer[whole:]
        return buffer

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
