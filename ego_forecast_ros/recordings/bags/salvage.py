"""Read a bag's files front to back, without the metadata and indexes that a power failure leaves unwritten."""

import bz2
import os
import shutil
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BufferedIOBase, BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import lz4.frame
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROS1_START = b"#ROSBAG V2.0\n"
MAX_RECORD_BYTES = 1 << 29


class Record(NamedTuple):
    topic: str
    kind: str
    logged_ns: int
    data: bytes


def is_ros1(path: Path) -> bool:
    return path.name.removesuffix(".active").endswith(".bag")


def torn_bytes(database: Path) -> int:
    """How much of a last, incomplete page there is. sqlite would read the rest of it as zeros."""
    with database.open("rb") as file:
        page_bytes = int.from_bytes(file.read(18)[16:], "big")
    return database.stat().st_size % (page_bytes if page_bytes > 1 else 1 << 16)


def read_records(path: Path) -> Iterator[Record]:
    """Yield what is intact, and then raise if the file does not end as it should."""
    with zstd.open(path) if path.suffix == ".zstd" else path.open("rb") as file:
        mcap = path.name.removesuffix(".zstd").endswith(".mcap")
        yield from _ros1(file) if is_ros1(path) else _mcap(file) if mcap else _sqlite(path, file)


def _mcap(file: BufferedIOBase) -> Iterator[Record]:
    kinds, channels = {}, {}
    for record in StreamReader(_Whole(file), validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records:  # type: ignore[arg-type]
        if isinstance(record, Schema):
            kinds[record.id] = record.name
        elif isinstance(record, Channel):
            channels[record.id] = record.topic, kinds.get(record.schema_id, "")
        elif isinstance(record, Message):
            yield Record(*channels[record.channel_id], record.log_time, record.data)


def _sqlite(path: Path, file: BufferedIOBase) -> Iterator[Record]:
    with ExitStack() as stack:
        address, logs = (
            f"{path.resolve().as_uri()}?immutable=1",
            [Path(f"{path}-{kind}") for kind in ("wal", "journal")],
        )
        if path.suffix == ".zstd" or torn_bytes(path) or any(log.exists() for log in logs):  # mend a copy
            copy = Path(stack.enter_context(TemporaryDirectory()), "bag")
            with copy.open("wb") as target:
                shutil.copyfileobj(file, target)
            os.truncate(copy, copy.stat().st_size - torn_bytes(copy))
            for log in filter(Path.exists, logs):
                shutil.copyfile(log, f"{copy}-{log.name.rpartition('-')[2]}")
            address = copy.as_uri()
        database = stack.enter_context(closing(sqlite3.connect(address, uri=True, check_same_thread=False)))
        database.execute("PRAGMA writable_schema = ON")  # lets a file that is shorter than its header says be read
        topics = {number: (name, kind) for number, name, kind in database.execute("SELECT id, name, type FROM topics")}
        for topic, logged_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            yield Record(*topics[topic], logged_ns, data)


def _ros1(file: BufferedIOBase) -> Iterator[Record]:
    if file.read(len(ROS1_START)) != ROS1_START:
        raise ValueError("it is not a ROS 1 bag")
    connections: dict[bytes, tuple[str, str]] = {}

    def walk(source: BufferedIOBase) -> Iterator[Record]:
        while length := source.read(4):
            whole = _Whole(source)
            header = _fields(whole.read(struct.unpack("<I", length)[0]))
            data = whole.read(struct.unpack("<I", whole.read(4))[0])
            if header[b"op"] == b"\x05":  # a chunk; one that was never closed is empty, and its records follow it
                unpack = {b"none": bytes, b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}[header[b"compression"]]
                yield from walk(BytesIO(unpack(data) if data else b""))
            elif header[b"op"] == b"\x07":
                connections[header[b"conn"]] = (
                    header[b"topic"].decode(),
                    _fields(data)[b"type"].decode().replace("/", "/msg/"),
                )
            elif header[b"op"] == b"\x02":
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield Record(*connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data)

    yield from walk(file)


def _fields(data: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(data):
        end = at + 4 + struct.unpack_from("<I", data, at)[0]
        name, _, value = data[at + 4 : end].partition(b"=")
        fields[name], at = value, end
    return fields


class _Whole:
    """A file whose short reads raise, so that half a message is never taken for a message."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file

    def read(self, count: int) -> bytes:
        if count > MAX_RECORD_BYTES or len(data := self._file.read(count)) < count:
            raise EOFError("it ends in the middle of a record")
        return data
