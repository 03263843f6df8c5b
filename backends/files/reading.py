"""A file's text as UTF-8 chunks, whatever its compression and encoding."""

import codecs
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, BinaryIO

from poolwatch.backends.files import limits
from poolwatch.backends.files.limits import OverLimit, Refused

_CHUNK = 2**20
_GZIP = b"\x1f\x8b"
# Files that were joined carry a byte-order mark each.
_MARK = "\ufeff"
# What kubectl writes to standard error before its output, which `2>&1` puts in the file.
_CHATTER = re.compile(rb"\A(?:(?:Warning: |[IWE]\d{4} \d\d:\d\d:).*\n)+")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FOREIGN = {
    b"PK\x03\x04": "a zip archive",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh": "compressed with bzip2",
    b"SQLite format 3": "a SQLite database; a history goes with --db",
}


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first, chunks = peek(chunks)
    return _gunzip(chunks) if first.startswith(_GZIP) else chunks


def utf8_chunks(file: BinaryIO) -> Iterator[bytes]:
    return as_utf8(inflated(chunks_of(file)))


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first, chunks = peek(chunks)
    for magic, what in _FOREIGN.items():
        if first.startswith(magic):
            raise Refused(f"it is {what}")
    encoding = next((name for mark, name in _MARKS if first.startswith(mark)), None) or _bare_utf16(first)
    size = 0
    for chunk in _transcode(chunks, encoding) if encoding else _mended(chunks):
        yield chunk if size else _CHATTER.sub(b"", chunk)
        size += len(chunk)
        if size > limits.LARGEST_FILE:
            raise OverLimit(f"it is larger than the limit of {limits.LARGEST_FILE >> 30} GiB")


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(chunks, b"")
    return first, chain([first], chunks)


def _bare_utf16(first: bytes) -> str | None:
    """Without a mark, UTF-16 shows in the zero byte beside each ASCII character."""
    zeros = "".join("x" if byte else "0" for byte in first[:4])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


def _mended(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Names and numbers are ASCII, so a message that an editor saved in a code page should cost nothing."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for chunk in chunks:
        plain = chunk.isascii() and not decoder.getstate()[0]
        yield chunk if plain else decoder.decode(chunk).replace(_MARK, "").encode()


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            yield text.replace(_MARK, "").encode()
    except UnicodeError:
        raise Refused(f"it starts as {encoding.upper()} text, but is cut short or damaged") from None


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(wbits=31)
    read = written = 0
    try:
        for data in chunks:
            read += len(data)
            while data:
                if inflater.eof:  # `cat a.gz b.gz` is a valid gzip file.
                    inflater = zlib.decompressobj(wbits=31)
                chunk = inflater.decompress(data, _CHUNK)
                data = inflater.unused_data.lstrip(b"\0") if inflater.eof else inflater.unconsumed_tail
                written += len(chunk)
                if written > max(limits.RATIO_FROM, limits.LARGEST_RATIO * (read - len(data))):
                    raise OverLimit(f"it decompresses to more than the limit of {limits.LARGEST_RATIO} times its size")
                if chunk:
                    yield chunk
        yield inflater.flush()
    except zlib.error:
        raise Refused("its gzip data is damaged") from None
    if not inflater.eof:
        raise Refused("it is cut short: the gzip data ends early")
