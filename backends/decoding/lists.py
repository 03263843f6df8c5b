"""Reads one page of a list into records as it arrives, in whichever encoding the server chose."""

from collections.abc import Callable, Iterable

import msgspec
from google.protobuf.message import DecodeError

from poolwatch.backends.decoding.common import Wire
from poolwatch.backends.decoding.envelope import MAGIC, BrokenProtobuf, Envelope
from poolwatch.backends.decoding.json_stream import BrokenJson, Document, Item, JsonSplitter
from poolwatch.backends.decoding.kinds import POD, Kind
from poolwatch.backends.decoding.pod_protobuf import decode_run
from poolwatch.core.model.kube.records import Record


class ListMetadata(Wire):
    resource_version: str = ""
    token: str = msgspec.field(name="continue", default="")


class ListReader:
    """Adds to `records`. `decode` reads one object from JSON, and deals with one that is malformed."""

    def __init__(self, kind: Kind, decode: Callable[[bytes], Record | None], records: list[Record]) -> None:
        self._kind, self._decode, self._records = kind, decode, records
        self._head = b""
        self._reader: JsonSplitter | Envelope | None = None
        self._documents: list[Document] = []
        self._metadata: dict[str, str] | None = None

    def feed(self, chunk: bytes) -> None:
        if self._reader is None:
            self._head = chunk = self._head + chunk
            if MAGIC.startswith(chunk):
                return
            is_protobuf = self._kind is POD and chunk.startswith(MAGIC)
            self._reader = Envelope() if is_protobuf else JsonSplitter(take_run=self._take_array)
        if isinstance(self._reader, Envelope):
            self._take_fields(self._reader.feed(chunk))
        else:
            self._take(self._reader.feed(chunk))

    def finish(self) -> ListMetadata:
        reader, self._reader = self._reader, None  # It refers back to this, and so would keep the records.
        if isinstance(reader, Envelope):
            reader.finish()
            if not self._metadata:
                raise BrokenProtobuf("it is not a list")
            return msgspec.convert(self._metadata, ListMetadata)
        self._take(reader.finish() if reader else ())
        documents = self._documents
        if len(documents) != 1 or not (documents[0].had_items or "items" in documents[0].fields):
            raise BrokenJson("it is not a list")
        return msgspec.json.decode(documents[0].fields.get("metadata", b"{}"), type=ListMetadata)

    def _take(self, pieces: Iterable[Item | Document]) -> None:
        for piece in pieces:
            if isinstance(piece, Document):
                self._documents.append(piece)
            elif record := self._decode(piece.raw):
                self._records.append(record)

    def _take_array(self, array: bytes) -> bool:
        decoded = self._kind.decode_array(array)
        self._records += decoded or ()
        return decoded is not None

    def _take_fields(self, run: bytearray) -> None:
        try:
            found, metadata = decode_run(run)
        except DecodeError:
            raise BrokenProtobuf("it is not valid protobuf") from None
        self._metadata = self._metadata or metadata
        self._records += filter(None, (self._decode(pod) if isinstance(pod, bytes) else pod for pod in found))
