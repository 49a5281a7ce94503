"""What a file holds, told by its content and never by its name: JSON, OTLP's protobuf or Mailman's SQLite."""

import gzip
import io
import json
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from handoffs.formats import otlp
from handoffs.formats.files.json_stream import Documents, Entry
from handoffs.formats.request_bodies import GZIP_MAGIC
from handoffs.protocol.json_values import DECODER
from handoffs.protocol.refusals import Limits, Refused

_SQLITE = b"SQLite format 3\x00"
_TRACE_FIELDS = ("traceId", "packetId", "taskId", "event", "actor", "timestamp", "details")


@dataclass
class Source:
    path: Path
    limits: Limits
    damage: Refused | None = None
    """Why the end of a compressed file is missing."""
    share: float = 0
    """How much of it has been read, from 0 to 1."""

    def entries(self) -> Iterator[Entry]:
        """From the start, each time that it is called."""
        head = _head(self.path)
        if head == _SQLITE:
            yield from self._rows()
        else:
            size = self.path.stat().st_size or 1
            with self.path.open("rb") as file:
                for entry in _spans(file) if _is_protobuf(file) else self._documents(file, head):
                    self.share = 1 if file.closed else file.tell() / size
                    yield entry
        if self.damage:
            yield Entry(self.damage)

    def _documents(self, file: io.BufferedReader, head: bytes) -> Iterator[Entry]:
        encoding = json.detect_encoding(head)
        errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
        with io.TextIOWrapper(file, encoding, errors) as text:
            yield from Documents(text, self.limits)

    def _rows(self) -> Iterator[Entry]:
        # A database that is in use keeps its latest rows beside it. Any other is read without leaving a file there.
        mode = "mode=ro" if self.path.with_name(f"{self.path.name}-wal").exists() else "immutable=1"
        try:
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?{mode}", uri=True)) as database:
                database.text_factory = lambda raw: raw.decode(errors="replace")
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * self.limits.item_bytes)
                # A view of that name could compute for ever.
                tables = database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'trace_events'")
                if tables.fetchone() is None:
                    raise sqlite3.DatabaseError("it has no table trace_events")
                (total,) = database.execute("SELECT max(rowid) FROM trace_events").fetchone()
                columns = "trace_id, packet_id, task_id, event, actor, timestamp, details"
                texts = ", ".join(f"CAST({column} AS TEXT)" for column in columns.split(", "))
                for number, *row in database.execute(f"SELECT rowid, {texts} FROM trace_events ORDER BY rowid"):
                    self.share = min(1, max(0, number) / max(1, total))
                    yield _trace_entry(row)
        except (sqlite3.DatabaseError, UnicodeError) as error:
            yield Entry(Refused("invalid_body", f"The SQLite database cannot be read as Mailman's: {error}"))


@contextmanager
def opened(path: Path, limits: Limits) -> Iterator[Source]:
    """A gzip is unpacked on disk first, so that one which is too large is refused before any of it is stored."""
    if path.stat().st_size > limits.import_bytes:
        raise limits.exceeded("import_bytes")
    source = Source(path, limits)
    with ExitStack() as stack:
        # Twice, for a .gz that was also sent with Content-Encoding: gzip.
        for _ in range(2):
            if _head(source.path).startswith(GZIP_MAGIC):
                _unpack(source, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="transom-"))) / "file")
        yield source


def _unpack(source: Source, target: Path) -> None:
    with gzip.open(source.path) as packed, target.open("wb") as plain:
        while chunk := _inflate(packed, source):
            plain.write(chunk)
            if plain.tell() > source.limits.import_bytes:
                raise source.limits.exceeded("import_bytes")
    source.path = target


def _inflate(packed: gzip.GzipFile, source: Source) -> bytes:
    try:
        return packed.read1(256 * 1024)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        source.damage = Refused("invalid_body", f"The gzip is damaged or cut off: {error}")
        return b""


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_SQLITE))


def _is_protobuf(file: io.BufferedReader) -> bool:
    """Its first byte is that of a blank line. A length follows, and then the tag of a resource or of a scope."""
    head = file.peek(8)[:8]
    tag = head[1:].lstrip(bytes(range(0x80, 0x100)))[1:2]
    if not head.startswith(b"\n") or tag not in (b"\n", b"\x12"):
        return False
    return any(byte < 0x20 and byte not in b"\t\r\n" for byte in file.peek(4096)[:4096])


def _spans(file: io.BufferedReader) -> Iterator[Entry]:
    start = 0
    try:
        for decoded in otlp.from_protobuf_file(file):
            yield Entry(decoded, size=file.tell() - start)
            start = file.tell()
    except otlp.Undecodable as error:
        yield Entry(Refused("invalid_body", f"From byte {start:,} on: {error}"))


def _trace_entry(row: list[str | None]) -> Entry:
    entry = {name: value for name, value in zip(_TRACE_FIELDS, row, strict=True) if value is not None}
    size = sum(map(len, entry.values()))
    try:
        return Entry(entry | {"details": DECODER.decode(entry["details"])} if "details" in entry else entry, size=size)
    except (ValueError, RecursionError):
        return Entry(Refused("invalid_json", f"The details of {entry.get('traceId', 'a row')[:200]} are not JSON"))
