"""Read a bag's files front to back, without the metadata and indexes that a power failure leaves unwritten."""

import os
import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from ego_forecast_ros.recordings.bags.mcap_file import scan_mcap
from ego_forecast_ros.recordings.bags.records import ExactReader, Record, decompress
from ego_forecast_ros.recordings.bags.storage import is_ros1
from ego_forecast_ros.support.timing import NS_PER_S

SQLITE_PAGE_SIZE_FIELD = slice(16, 18)  # of the file's header
SQLITE_MAX_PAGE_BYTES = 1 << 16  # which that field writes as 1
SQLITE_LOG_SUFFIXES = ("-wal", "-journal")

ROS1_START = b"#ROSBAG V2.0\n"
ROS1_LENGTH = struct.Struct("<I")
ROS1_TIME = struct.Struct("<II")  # seconds and nanoseconds
ROS1_MESSAGE = b"\x02"
ROS1_CHUNK = b"\x05"
ROS1_CONNECTION = b"\x07"


def scan_records(path: Path) -> Iterator[Record]:
    """Yield what is intact, and then raise if the file does not end as it should."""
    if path.suffix == ".db3":
        yield from _scan_sqlite(path)
        return
    with path.open("rb") as file:
        yield from _scan_ros1(file) if is_ros1(path) else scan_mcap(file)


def needs_recovery(database: Path) -> bool:
    """Whether an sqlite file ends in half a page, or has changes left in a log beside it."""
    return bool(_torn_bytes(database) or _log_suffixes(database))


def _torn_bytes(database: Path) -> int:
    """The size of an incomplete last page. sqlite would read the rest of it as zeros."""
    with database.open("rb") as file:
        header = file.read(SQLITE_PAGE_SIZE_FIELD.stop)
    page_bytes = int.from_bytes(header[SQLITE_PAGE_SIZE_FIELD], "big")
    if page_bytes <= 1:
        page_bytes = SQLITE_MAX_PAGE_BYTES
    return database.stat().st_size % page_bytes


def _log_suffixes(database: Path) -> list[str]:
    return [suffix for suffix in SQLITE_LOG_SUFFIXES if Path(f"{database}{suffix}").exists()]


def _scan_sqlite(path: Path) -> Iterator[Record]:
    with ExitStack() as stack:
        if needs_recovery(path):
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            uri = _copy_for_recovery(path, scratch).as_uri()
        else:
            uri = f"{path.resolve().as_uri()}?immutable=1"
        database = stack.enter_context(closing(sqlite3.connect(uri, uri=True, check_same_thread=False)))
        database.execute("PRAGMA writable_schema = ON")  # lets a file that is shorter than its header says be read
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= {"topics", "messages"}:  # a view of that name could be endless
            raise ValueError("it lacks a bag's tables")
        topics = {}
        for topic_id, topic, type_name in database.execute("SELECT id, name, type FROM topics"):
            topics[topic_id] = str(topic), str(type_name)
        for topic_id, logged_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            yield Record(*topics[topic_id], int(logged_ns), data)


def _copy_for_recovery(database: Path, folder: Path) -> Path:
    """sqlite recovers by writing, and the user's file must stay as it is."""
    copy = folder / "bag"
    shutil.copyfile(database, copy)
    os.truncate(copy, copy.stat().st_size - _torn_bytes(copy))
    for suffix in _log_suffixes(database):
        shutil.copyfile(f"{database}{suffix}", f"{copy}{suffix}")
    return copy


def _scan_ros1(file: IO[bytes]) -> Iterator[Record]:
    if file.read(len(ROS1_START)) != ROS1_START:
        raise ValueError("it is not a ROS 1 bag")
    connections = {}
    for header, data in _unchunked_ros1_records(file):
        if header[b"op"] == ROS1_CONNECTION:
            type_name = _ros1_fields(data)[b"type"].decode().replace("/", "/msg/")
            connections[header[b"conn"]] = header[b"topic"].decode(), type_name
        elif header[b"op"] == ROS1_MESSAGE:
            seconds, nanoseconds = ROS1_TIME.unpack(header[b"time"])
            yield Record(*connections[header[b"conn"]], seconds * NS_PER_S + nanoseconds, data)


def _unchunked_ros1_records(file: IO[bytes]) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """A chunk that was never closed is empty, and its records follow it."""
    for header, data in _ros1_records(file):
        if header[b"op"] == ROS1_CHUNK:
            content = decompress(header[b"compression"].decode(), data)
            yield from _ros1_records(BytesIO(content))
        else:
            yield header, data


def _ros1_records(file: IO[bytes]) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield each record's header fields and its data."""
    reader = ExactReader(file)
    while reader.remaining:
        header = _ros1_fields(_read_with_length(reader))
        yield header, _read_with_length(reader)


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    reader = ExactReader(BytesIO(data))
    fields = {}
    while reader.remaining:
        name, _, value = _read_with_length(reader).partition(b"=")
        fields[name] = value
    return fields


def _read_with_length(reader: ExactReader) -> bytes:
    (length,) = ROS1_LENGTH.unpack(reader.read(ROS1_LENGTH.size))
    return reader.read(length)
